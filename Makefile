# Every target does its own set-up. docs/contributing.md says more.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A site test mostly waits for daemons, so more of them than cores run at once.
JOBS ?= $(shell echo $$(( $$(nproc) * 3 )))
SHELL_SCRIPTS := .ci/run tests/portal/get-tools $(shell grep -rlI '^\#!/bin/bash' benchmarks container job_router)

.PHONY: bench bench-archive test quick lint sites soak demo shell clean-sites

test: lint sites
	tests/portal/get-tools $(BIN)
	$(BIN)/pytest -n $(JOBS) --durations=10

quick: lint
	$(BIN)/pytest tests/unit tests/portal

lint: $(VENV)/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/shellcheck $(SHELL_SCRIPTS)

sites:
	container/run --suite trixie --build-only
	container/run --suite forky --build-only

bench:
	$(PYTHON) -m benchmarks.speed $(BENCH)

bench-archive:
	$(PYTHON) -m benchmarks.archive $(BENCH)

soak:
	container/run --start '' -- python -m benchmarks.soak blahpd $(SOAK)
	container/run --start '' -- python -m benchmarks.soak blahp-py $(SOAK)

demo:
	@container/run --start '' -- python -m container.demo

shell:
	@container/run

clean-sites:
	rm -rf --one-file-system $(addprefix $(or $(SITE_CACHE),/var/cache/blahp-py-site)/,trixie forky)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -qq --editable '.[dev]'
	touch $@

FUZZ_SECONDS ?= 30
.PHONY: fuzz
fuzz: $(VENV)/.installed
	$(BIN)/pip install -qq atheris
	targets="$(FUZZ)" && targets=$${targets:-$$($(BIN)/python -m tests.fuzz)} && for target in $$targets; do \
		nice $(BIN)/python -m tests.fuzz $$target -max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_final_stats=1 || exit; \
	done
