"""Calls the candidate. It lives in data/, where the search cannot change it."""

import importlib
import json
import sys
from pathlib import Path

from limits import limits

sys.path.append(".")
count_primes = importlib.import_module("primes").count_primes
Path("answers.json").write_text(json.dumps([int(count_primes(limit)) for limit in limits()]))
