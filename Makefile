PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint format soak conformance bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/trueup demo

test: install
	$(BIN)/pytest --numprocesses 3 --dist worksteal

soak: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m soak --timeout 1800

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict trueup
	$(BIN)/lint-imports --no-logo

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

conformance: install
	scripts/install-conformance-tools
	scripts/install-kubernetes-tools
	$(BIN)/pytest -m conformance tests/conformance

# ROWS names a subset, such as ROWS="uniform fleet=100".
bench: install
	$(BIN)/python -m benchmarks $(ROWS)
