# Each target sets up what it needs in $(VENV). Python 3.11 or newer is the only requirement.
PYTHON ?= python3
VENV ?= .venv
DEMO ?= .demo
TESTS ?= -n auto --maxprocesses 4 --dist loadfile
BENCHMARKS ?= detection shapes fleets drift speed prometheus hook
BIN = $(VENV)/bin

.PHONY: demo test lint bench docs

demo: $(VENV)/.has-base
	$(BIN)/python -m examples.demo $(DEMO)

test: $(VENV)/.has-test
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m pytest $(TESTS)

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-test $(VENV)/.has-bench
	@failed=0; for name in $(BENCHMARKS); do \
		echo "== $$name"; PYTHONDONTWRITEBYTECODE= $(BIN)/python -m benchmarks.$$name || failed=1; \
	done; exit $$failed

docs: $(VENV)/.has-base
	$(BIN)/python -m examples.reference > docs/commands.md

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@
