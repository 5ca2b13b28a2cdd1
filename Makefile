# Each target first installs what it needs into $(VENV). ARGS goes to the command that it runs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# cuda12, cuda13, or nothing where there is no NVIDIA driver.
CUDA := $(shell $(PYTHON) gpu_dtree/device/driver.py)
SIMULATOR := $(if $(filter cuda12,$(CUDA)),,test-simulator)

# The files that record an install of the package, and of each of the given extras.
installed = $(VENV)/package $(addprefix $(VENV)/extra-,$1)

.PHONY: demo test lint bench counts
.NOTPARALLEL:

demo: $(call installed,$(CUDA))
	$(BIN)/gpu-dtree demo $(ARGS)

test: $(call installed,$(CUDA) test $(SIMULATOR))
	$(BIN)/python -m pytest -n auto --maxprocesses 4 $(ARGS)

lint: $(call installed,lint)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(call installed,$(CUDA) cli sql onnx)
	$(BIN)/python -m bench $(ARGS)

counts: $(call installed,test-simulator)
	$(BIN)/python -m bench.counts $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/package: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable .
	@touch $@

$(VENV)/extra-%: $(VENV)/package
	$(BIN)/python -m pip install --editable ".[$*]"
	@touch $@
