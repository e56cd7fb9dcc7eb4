PYTHON ?= python3
# The benchmark peers have their own environment, because some have no wheels for Python 3.15.
PEERS_PYTHON ?= python3.13
BIN := .venv/bin

ifneq ($(wildcard ../shared/data),)
export WORKBENCH_DATA ?= $(abspath ../shared/data)
endif

.PHONY: lab test setup check bench bench-scale replication gallery

lab: setup
	$(BIN)/workbench lab notebooks $(ARGS)

# Two workers already fill two cores, and idle BLAS threads would spin.
test: setup
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal $(ARGS)

setup: .venv/installed

check: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: setup .venv-peers/installed
	$(BIN)/python -m tests.benchmarks $(ARGS)

bench-scale: setup
	$(BIN)/python -m tests.benchmarks --scale $(ARGS)

replication: setup
	$(BIN)/python -m docs.make_replication

gallery: setup
	$(BIN)/python docs/make_gallery.py

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 15) else "Python 3.15 or newer is required. Set PYTHON, as in: make lab PYTHON=python3.15")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --only-binary :all: --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv-peers/installed: tests/benchmarks/peers.txt
	$(PEERS_PYTHON) -m venv --clear .venv-peers
	.venv-peers/bin/python -m pip install --only-binary :all: --requirement tests/benchmarks/peers.txt
	touch $@
