PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

# Tests start Ray. Where this wrapper can run, it keeps them off every network but 127.0.0.1.
LOOPBACK ?= $(shell [ "$$(id -u)" = 0 ] && command -v ip >/dev/null && ls ../shared/loopback 2>/dev/null)

.PHONY: demo test test-cluster lint format docs install

demo: $(VENV)/.installed
	$(BIN)/distimpute generate -o demo/graph --nodes 5000 --mixed
	$(BIN)/distimpute impute demo/graph/nodes.parquet demo/graph/edges.parquet -o demo/filled.parquet

test: install
	$(LOOPBACK) $(BIN)/pytest $(ARGS)

test-cluster: install
	$(LOOPBACK) $(BIN)/pytest -m cluster $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: install
	$(BIN)/python docs/reference.py

install: $(VENV)/.installed-dev

$(VENV)/.installed: EXTRAS =
$(VENV)/.installed-dev: EXTRAS = [dev]
$(VENV)/.installed $(VENV)/.installed-dev: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.$(EXTRAS)'
	touch $(VENV)/.installed $@

include cluster.mk
