# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
KERNELS := $(wildcard $(addprefix src/cellkin/_kernels/*.,pyx pxd h))
OTHER_INSTRUCTION_SETS = $$($(BIN)/python -c "from cellkin._kernels import AVAILABLE; print(*AVAILABLE[:-1])")

.PHONY: demo test lint bench

demo: .venv/built
	$(BIN)/cellkin demo

test: .venv/group-test
	$(BIN)/pytest -n auto
	for set in $(OTHER_INSTRUCTION_SETS); do CELLKIN_SIMD=$$set $(BIN)/pytest -n auto -m kernels || exit; done

lint: .venv/group-lint .venv/group-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/cython-lint $(filter-out %.h,$(KERNELS))
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: .venv/group-test .venv/group-bench
	$(BIN)/python -m benchmarks

.venv/ready:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade "pip>=25.1"
	touch $@

.venv/built: .venv/ready pyproject.toml setup.py $(KERNELS)
	@echo "Installing cellkin and compiling its kernels; this takes a few minutes."
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/group-%: .venv/built
	$(BIN)/pip install --quiet --group $*
	touch $@
