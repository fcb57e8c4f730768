import json
from pathlib import Path

coefficients = [1.0, 1.0, 0.5]

Path("coefficients.json").write_text(json.dumps(coefficients))
