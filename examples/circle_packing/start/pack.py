"""Equal circles on a grid of six by five."""

import json
from pathlib import Path

radius = 1 / 12 - 1e-9
centres = [((column + 0.5) / 6, (row + 0.5) / 5) for row in range(5) for column in range(6)]
Path("circles.json").write_text(json.dumps([[x, y, radius] for x, y in centres[:26]]))
