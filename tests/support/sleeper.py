"""A task for the scheduler's tests: notes what it sees in a folder, and sleeps."""

import json
import os
import sys
import time
from pathlib import Path

from ari_scheduler.processes import this_task

if __name__ == "__main__":
    folder, seconds, *words = sys.argv[1:]
    seen = {"words": words, "job_id": this_task().job_id, "environment": dict(os.environ)}
    draft = Path(folder, f".{this_task().index}")
    draft.write_text(json.dumps(seen))
    draft.rename(Path(folder, f"{this_task().index}.json"))
    print("hello", flush=True)
    time.sleep(float(seconds))
