PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable

.PHONY: demo test lint docs lock

# With no model set, the small open one is fetched and served for the length of the run.
# It is too weak a judge for a valid grade.
demo: $(VENV)/.installed
ifeq ($(ARI_MODEL),)
	$(INSTALL) '.[embedded]'
	$(BIN)/ari-hpc model local -- $(BIN)/ari-hpc run examples/primes --until paper
else
	$(BIN)/ari-hpc run examples/primes
endif

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 3 $(TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/python docs/generate.py

lock: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --upgrade --upgrade-strategy eager --editable '.[dev,embedded,letta]'
	$(BIN)/python -m pip freeze --exclude-editable >requirements.lock

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/.dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) '.[dev,embedded,letta]'
	touch $@ $(VENV)/.installed
