PYTHON ?= python3
BIN := .venv/bin
LOCK := requirements.lock
NEED := tests/support/programs.sh
# More processes than cores, since many tests wait on Kafka. JOBS=0 runs them in one.
JOBS ?= 4
# Without cached bytecode, each of the hundreds of processes that the tests start takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install run demo quick test test-comparators lint format chaos bench fresh-install settings lock

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "  make %-17s %s\n", $$1, $$2}'

install: .venv/.core ## Install nextread, as .venv/bin/nextread

run: .venv/.core ## Run a worker with simulated readers, a sample site and the status page; needs no broker
	$(BIN)/nextread demo --serve $(ARGS)

demo: .venv/.core ## Score the models on a simulated newsroom
	$(BIN)/nextread demo

quick: lint ## Lint, then run the tests that need no server and are not slow; ARGS go to pytest
	@$(NEED) prometheus
	$(BIN)/pytest -n $(JOBS) -m 'not server and not slow and not comparators' $(ARGS)

test: ## Lint, then run all tests but the comparators', those on a real Kafka too; ARGS go to pytest
	@$(NEED) java chromium prometheus
	@$(MAKE) --no-print-directory lint
	$(BIN)/pytest -n $(JOBS) -m 'not comparators' $(ARGS)

test-comparators: .venv/.all ## Install torch, then check the types and run the tests that need it
	@$(NEED) kafka
	$(BIN)/mypy
	$(BIN)/pytest -m comparators $(ARGS)

lint: .venv/.dev ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

format: .venv/.dev ## Format the code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

chaos: .venv/.dev ## Crash workers and brokers under traffic, and check that counts stay exact and stalls short
	@$(NEED) java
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
