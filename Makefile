PYTHON ?= python3
BIN := .venv/bin
# All of the demo's releases are in the record, so it changes none of the record's files.
DEMO_RELEASES := 1.24.0 2.0.2 2.1.0 3.5.0 4.5.0 5.4.0 7.8.1
RECORD = $(BIN)/opwatch track --device cpu --factor 1.1 $(if $(MACHINE),--machine $(MACHINE))

.PHONY: setup site demo record test test-all test-quick lint gpu-check gpu-wheels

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

site: setup
	$(BIN)/asv publish --config configs/torch.json
	$(BIN)/asv publish --config configs/numpy.json
	$(BIN)/asv publish
	$(BIN)/asv preview --html-dir html

record: setup
	$(RECORD) --framework numpy --minor-releases 1.23.0..HEAD
	$(RECORD) --framework chainer $(foreach release,$(DEMO_RELEASES) 6.7.0,'v$(release)^!')
	$(RECORD) --framework torch --minor-releases 2.0.0..HEAD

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
	$(PYTHON) scripts/check_gpu.py $(PARTS) $(if $(BUDGET),--budget $(BUDGET))

gpu-wheels: setup
	$(BIN)/python scripts/gpu_wheels.py $(FOR)
