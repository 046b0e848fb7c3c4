PYTHON ?= python3
BIN := .venv/bin

.PHONY: run results test lint setup

run: setup
	$(BIN)/python -m sbias.main --config=configs/evo_heads.py

results: setup
	$(BIN)/python -m sbias.regenerate

test: setup
	$(BIN)/python -m pytest -q -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

.venv/installed: requirements.txt setup.cfg
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("sbias needs Python 3.11 or 3.12: try make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@
