PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu-check

demo: .venv/installed
	$(BIN)/distsearch run jobs/demo.yaml
	$(BIN)/distsearch report runs/demo --to runs/demo-report

test: .venv/installed
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# For a GPU host as it is: needs torch, triton, transformers, pytest and hypothesis, but no Ray, data or network.
gpu-check:
	$(PYTHON) -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch sees no GPU")'
	PYTHONPATH=src $(PYTHON) -m pytest tests/models/test_attention.py
	PYTHONPATH=src $(PYTHON) -m benchmarks.speed --model random:t5-small --budget 20000 --rounds 2 exact beams

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
