PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint format generate bench crash crash-long clean

demo: $(INSTALLED)
	@$(BIN)/python workflows/demo.py

test: $(INSTALLED)
	$(BIN)/python -m pytest -q -n auto $(PYTEST_ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(INSTALLED)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# The JSON Schemas, and the state diagrams in the docs.
generate: $(INSTALLED)
	$(BIN)/python -m melra.spec.schemas schemas
	$(BIN)/python docs/generate.py

bench: $(INSTALLED)
	$(BIN)/python benchmarks/definition_size.py
	$(BIN)/python benchmarks/pipeline_size.py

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
