PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# The tests start thousands of processes, which must not each compile the project.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n auto

.PHONY: demo test test-long lint format generate crash crash-long clean
.PHONY: bench bench-peers bench-crashes bench-size bench-upkeep bench-serving bench-console
.PHONY: bench-browser bench-memory bench-governance bench-postgres

demo: $(INSTALLED)
	@$(BIN)/python workflows/demo.py

test: $(INSTALLED)
	$(PYTEST) -m "not long" $(PYTEST_ARGS)

test-long: $(INSTALLED)
	$(PYTEST) $(PYTEST_ARGS)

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
	@$(BIN)/python -m benchmarks $(BENCH_ARGS)

bench-peers: $(INSTALLED)
	@$(BIN)/python -m benchmarks.peers $(BENCH_ARGS)

bench-postgres: $(INSTALLED)
	@$(BIN)/python -m benchmarks.postgres $(BENCH_ARGS)

bench-crashes: $(INSTALLED)
	@$(BIN)/python -m benchmarks.crashes $(BENCH_ARGS)

bench-size: $(INSTALLED)
	@$(BIN)/python -m benchmarks.size $(BENCH_ARGS)

bench-upkeep: $(INSTALLED)
	@$(BIN)/python -m benchmarks.upkeep $(BENCH_ARGS)

bench-serving: $(INSTALLED)
	@$(BIN)/python -m benchmarks.serving $(BENCH_ARGS)

bench-console: $(INSTALLED)
	@$(BIN)/python -m benchmarks.console $(BENCH_ARGS)

bench-browser: $(INSTALLED)
	@$(BIN)/python -m benchmarks.browser $(BENCH_ARGS)

bench-memory: $(INSTALLED)
	@$(BIN)/python -m benchmarks.memory $(BENCH_ARGS)

bench-governance: $(INSTALLED)
	@$(BIN)/python -m benchmarks.governance $(BENCH_ARGS)

crash: $(INSTALLED)
	@$(BIN)/python -m crash_tests $(CRASH_ARGS)

crash-long: $(INSTALLED)
	@$(BIN)/python -m crash_tests --long $(CRASH_ARGS)

clean:
	rm -rf .venv .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "MELRA needs Python 3.11 or later: make PYTHON=python3.11")'
	@echo "Setting up .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
