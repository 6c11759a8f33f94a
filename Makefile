PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Whatever kills processes runs in a PID namespace, with caps. It starts thousands of them, which
# must not each compile the project.
CONTAINED := PYTHONDONTWRITEBYTECODE= exec $(BIN)/python -P tests/support/contain.py
PYTEST := $(BIN)/python -m pytest -q
BENCHMARKS := $(addprefix bench-, \
	batch browser console crashes crowd governance growth memory observing peers postgres queues \
	serving size syncs talking transactions upkeep writes)

.PHONY: demo test test-long wheel-check lint format generate crash crash-long clean
.PHONY: bench $(BENCHMARKS)

demo: $(INSTALLED)
	@$(BIN)/python workflows/demo.py

test: $(INSTALLED)
	$(CONTAINED) --in-memory $(PYTEST) -n auto -m "not long" $(PYTEST_ARGS)

test-long: $(INSTALLED)
	MELRA_TESTS_FRESH=1 $(CONTAINED) $(PYTEST) -n auto $(PYTEST_ARGS)

# Builds the wheel, installs it outside the clone, and uses it there.
wheel-check: $(INSTALLED)
	$(CONTAINED) $(PYTEST) tests/packaging/wheel_check.py $(PYTEST_ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# The JSON Schemas, and the state diagrams in the docs.
generate: $(INSTALLED)
	$(BIN)/python -m melra.spec.schemas schemas
	$(BIN)/python docs/generate.py

# Each takes options, as in: make bench-peers BENCH_ARGS=--help
bench: $(INSTALLED)
	@$(CONTAINED) $(BIN)/python -m benchmarks $(BENCH_ARGS)

$(BENCHMARKS): bench-%: $(INSTALLED)
	@$(CONTAINED) $(BIN)/python -m benchmarks.$* $(BENCH_ARGS)

crash: $(INSTALLED)
	@$(CONTAINED) $(BIN)/python -m crash_tests $(CRASH_ARGS)

crash-long: $(INSTALLED)
	@$(CONTAINED) $(BIN)/python -m crash_tests --long $(CRASH_ARGS)

clean:
	rm -rf .venv .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "MELRA needs Python 3.11 or later: make PYTHON=python3.11")'
	@echo "Setting up .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
