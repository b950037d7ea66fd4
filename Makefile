PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := $(VENV)-oldest
# Between them, these use every dependency.
OLDEST_TESTS := tests/promises tests/headless tests/store/base tests/store/exchange \
	tests/store/search tests/store/verify tests/tui/test_appearance.py tests/tui/test_browsing.py

.PHONY: run test lint test-oldest test-agents bench chaos screenshots reference

run: $(VENV)/.app
	@$(BIN)/aimem-tui $(if $(DIR),-C "$(DIR)",--demo)

test: lint
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && env -i PATH="$$PATH" \
		HOME="$$scratch" AIMEM_HOME="$$scratch" $(BIN)/aimem verify README.md AGENTS.md \
		CONTRIBUTING.md docs/*.md docs/*/*.md

test-oldest: $(OLDEST)/.dev
	$(OLDEST)/bin/pytest -q -n auto $(OLDEST_TESTS)

test-agents: $(VENV)/.dev
	$(BIN)/pytest -q tests/live

bench: $(VENV)/.dev
	$(BIN)/python -m tests.bench $(if $(NOTES),--notes "$(NOTES)") $(ARGS)

chaos: $(VENV)/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

screenshots: $(VENV)/.dev
	$(BIN)/python -m tests.screenshots

reference: $(VENV)/.dev
	$(BIN)/python -m tests.docs.reference

$(BIN)/python:
	@$(PYTHON) -m venv $(VENV)

$(VENV)/.app: pyproject.toml | $(BIN)/python
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable . >&2
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[semantic]" || \
		echo "The semantic extra has no build for this Python, so its tests will be skipped."
	@touch $@ $(VENV)/.app

# The pins go in first, so that the oldest setuptools builds the package.
$(OLDEST)/.dev: pyproject.toml tests/promises/oldest.py
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python tests/promises/oldest.py > $(OLDEST)/pins.txt
	$(OLDEST)/bin/pip install --quiet --disable-pip-version-check --requirement $(OLDEST)/pins.txt
	$(OLDEST)/bin/pip install --quiet --disable-pip-version-check --requirement $(OLDEST)/pins.txt \
		--no-build-isolation --editable ".[dev]"
	@touch $@
