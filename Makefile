PYTHON ?= python3
BIN := .venv/bin
PYTHON_VERSION := $(shell cat .python-version)
PLAYERS := tests/browser/node_modules/.package-lock.json
IS_SUPPORTED = $(shell $(PYTHON) 2>/dev/null -c 'import sys; \
	sys.platform == "linux" and sys.version_info >= (3, 15) and sys.stdout.write("yes")')
REQUIREMENT := Fanout needs Linux and Python $(PYTHON_VERSION) or later: \
	make run PYTHON=python$(PYTHON_VERSION) selects the interpreter

.PHONY: run test lint fuzz soak bench

run: .venv/installed
	$(BIN)/fanout serve --demo

test: .venv/installed-dev $(if $(shell command -v npm),$(PLAYERS))
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m "not alone"
	$(BIN)/pytest -m alone

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Such as: make -j2 fuzz FUZZ_SECONDS=30, or make fuzz-amf
FUZZ_SECONDS ?= 600
fuzz: fuzz-handshake fuzz-chunks fuzz-amf fuzz-tags

fuzz-%: .venv/installed-fuzz
	$(BIN)/python -m tests.fuzz $* -max_total_time=$(FUZZ_SECONDS)

# Such as: make soak MINUTES=8
MINUTES ?= 30
soak: .venv/installed
	$(BIN)/python -m loadgen.soak --minutes $(MINUTES)

# Such as: make bench ONLY="broadcast fanout nginx"
bench: .venv/installed
	$(BIN)/python -m loadgen.bench servers --page docs/performance.md $(ONLY)

# docs/performance.md lists these.
SCALE ?= 1
bench-%: .venv/installed
	$(BIN)/python -m loadgen.bench scenario $* --scale $(SCALE) --page docs/performance.md

bench-player: .venv/installed-dev

$(PLAYERS): tests/browser/package-lock.json
	npm ci --prefix tests/browser --ignore-scripts --no-audit --no-fund

# A .venv of another Python version is replaced.
.venv/installed: pyproject.toml .python-version
	$(if $(IS_SUPPORTED),,$(error $(REQUIREMENT)))
	$(PYTHON) -m venv $(if $(wildcard .venv/lib/python$(PYTHON_VERSION)),,--clear) .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

.venv/installed-fuzz: .venv/installed-dev
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[fuzz]'
	touch $@
