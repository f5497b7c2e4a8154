PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint install gpu-check test-lowest

demo: install
	$(BIN)/python tools/demo.py

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# With no GPU, `make gpu-check GPU_CHECK=--small` runs the same jobs with tiny networks.
gpu-check: install
	$(BIN)/python benchmarks/gpu_check.py $(GPU_CHECK)

# The tests, with each dependency that has a lower bound held at that bound.
test-lowest:
	mkdir -p build
	sed -nE 's/^    "([a-z0-9-]+)>=([0-9.]+)".*/\1==\2/p' pyproject.toml > build/lowest.txt
	$(MAKE) test VENV=build/lowest PIP_OPTIONS="--constraint build/lowest.txt"

install: $(VENV)/.installed

# OpenMMLab asks for the OpenCV build that needs libGL, which servers often lack.
$(VENV)/.installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) -r requirements.txt
	$(BIN)/python -c "import cv2" 2>/dev/null || \
		$(BIN)/python -m pip install --quiet --force-reinstall --no-deps opencv-python-headless
	touch $@
