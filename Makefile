PYTHON ?= python3
BIN := .venv/bin
DEMO_RELEASES := 1.24.0 2.0.2 2.1.0 3.5.0 4.0.0 5.4.0 7.8.1

.PHONY: setup demo test test-all test-quick lint gpu-check gpu-wheels

setup: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# Most of PyTorch is never imported, and compiling its bytecode would take a minute.
.venv/.test-installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[test]'
	touch .venv/.installed $@

demo: setup
	$(BIN)/opwatch track --tier smoke --factor 1.1 $(foreach release,$(DEMO_RELEASES),'v$(release)^!')

test: .venv/.test-installed
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m "not slow"

test-all: .venv/.test-installed
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-quick: .venv/.test-installed
	$(BIN)/python -m pytest --numprocesses 2 -m "not real"

lint: .venv/.test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# This needs no network, and so no .venv. It checks the frameworks that $(PYTHON) has.
gpu-check:
	$(PYTHON) scripts/check_gpu.py $(PARTS)

gpu-wheels: setup
	$(BIN)/python scripts/gpu_wheels.py $(FOR)
