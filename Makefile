PYTHON ?= python3
BIN := .venv/bin
PRECOMPILE ?= .venv/lib
# A file stays on one worker, so that its fixtures train once.
PYTEST := $(BIN)/python -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: run results test test-all lint setup

run: setup
	$(BIN)/python -m sbias.main --config=configs/evo_heads.py

results: setup
	$(BIN)/python -m sbias.regenerate

test: setup
	$(PYTEST) -m "not slow"

# With the compiler settings that users get.
test-all: setup
	XLA_FLAGS= $(PYTEST)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

.venv/installed: requirements.txt setup.cfg
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("sbias needs Python 3.11 or 3.12: try make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -r requirements.txt
	-$(BIN)/python -m compileall -qq -j 0 $(PRECOMPILE)  # pip would use one core for this
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@
