# Each target sets up what it needs in $(VENV). Python 3.11 or newer is the only requirement.
PYTHON ?= python3
VENV ?= .venv
DEMO ?= .demo
TESTS ?= -n auto --maxprocesses 4 --dist loadfile
BENCHMARKS ?= live systems shop volume causes logs incidents repeats detection fleets drift home \
	recording hook speed prometheus ruler quick_rules backtest
LOWEST = $(VENV)/lowest
QUICK = tests/base tests/model tests/detect tests/judge tests/home tests/monitor tests/compatibility \
	tests/sources/file tests/sources/backends/test_sql.py tests/sources/backends/test_conformance.py \
	tests/followup/test_channels.py tests/investigate/test_explain_and_release.py
BIN = $(VENV)/bin

.PHONY: demo test test-lowest lint bench docs

demo: $(VENV)/.has-base
	$(BIN)/python -m examples.demo $(DEMO)

test: $(VENV)/.has-test
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m pytest $(TESTS)

# The quick tests, with each library at the lowest version that pyproject.toml allows.
test-lowest: $(VENV)/.has-test
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct \
		--requirements pyproject.toml --extra aws --extra sql --extra notify --extra html
	$(BIN)/uv pip freeze --quiet --python $(LOWEST) > $(LOWEST)/floors.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraints $(LOWEST)/floors.txt \
		pytest pytest-xdist hypothesis mdformat 'moto[server]>=5.0'
	PATH="$(abspath $(BIN)):$$PATH" $(LOWEST)/bin/python -m pytest $(TESTS) $(QUICK)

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
	$(BIN)/python -m examples.settings > references/settings.md

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@
