PYTHON ?= python3
BIN := .venv/bin
LOCK := requirements.lock
NEED := tests/support/programs.sh
# Without cached bytecode, each of the hundreds of processes that the tests start takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install demo test lint format chaos bench fresh-install settings lock

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "  make %-14s %s\n", $$1, $$2}'

install: .venv/.core ## Install nextread, as .venv/bin/nextread

demo: .venv/.core ## Run a simulated newsroom; needs no broker
	$(BIN)/nextread demo

test: ## Lint, then run all tests, those on a real Kafka too; ARGS go to pytest
	@$(NEED) kafka chromium prometheus
	@$(MAKE) --no-print-directory lint
	$(BIN)/pytest $(ARGS)

lint: .venv/.all ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

format: .venv/.dev ## Format the code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

chaos: .venv/.dev ## Crash workers and the broker under traffic, and check that the counts stay exact
	@$(NEED) kafka
	$(BIN)/python -m benchmarks.chaos $(ARGS)

bench: .venv/.dev ## Compare with Kafka Streams, Quix Streams and Faust; ARGS=--help lists the choices
	@$(NEED) java
	$(BIN)/python -m benchmarks.compare $(ARGS)

fresh-install: .venv/.dev ## Install a wheel, and from git, with the newest dependencies, and run both elsewhere
	@$(NEED) kafka
	$(BIN)/pytest tests/fresh_install.py

settings: .venv/.dev ## Write docs/settings.md from the config's docstrings
	$(BIN)/python -m tests.support.settings_page

lock: $(BIN)/uv ## Pin what pyproject.toml has gained; ARGS=--upgrade takes the newest of everything
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --all-extras --no-header --no-annotate $(ARGS) \
		pyproject.toml -o $(LOCK)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("nextread needs Python 3.11 or newer: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install -q -c $(LOCK) uv

.venv/.core: pyproject.toml $(LOCK) | $(BIN)/pip
	$(BIN)/pip install -q -c $(LOCK) -e .
	@$(BIN)/python -m compileall -q nextread
	@touch $@

.venv/.dev: pyproject.toml $(LOCK) | $(BIN)/uv
	$(BIN)/uv pip install -q -p .venv -c $(LOCK) -e '.[dev]' --compile-bytecode
	@$(BIN)/python -m compileall -q nextread
	@touch $@ .venv/.core

# On Linux, torch is a download of 3 GB. With UV_TORCH_BACKEND=cpu it is the small build from PyTorch's own index.
.venv/.all: .venv/.dev
	$(BIN)/uv pip install -q -p .venv -c $(LOCK) -e '.[dev,neural]'
	@touch $@
