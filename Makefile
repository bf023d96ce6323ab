PYTHON ?= python3
BIN := .venv/bin

DATA ?= data
TRAIN_FLAGS ?=
FRACTIONS := 32 16 8 4 2 1

.PHONY: demo test lint gpu-check challenges replicate replicate-wide data-folder

demo: .venv/installed
	$(BIN)/distsearch run jobs/demo.yaml
	$(BIN)/distsearch report runs/demo --to runs/demo-report

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The two studies. Each step resumes, or does nothing if it is finished.
challenges: .venv/installed data-folder $(FRACTIONS:%=multi30k-%)
	$(BIN)/distsearch run jobs/challenges/search.yaml
	$(BIN)/distsearch report runs/challenges --to runs/challenges-report

multi30k-%: .venv/installed data-folder
	$(BIN)/distsearch train jobs/challenges/train.yaml --fraction 1/$* --output runs/models/$@ $(TRAIN_FLAGS)

replicate: .venv/installed data-folder
	$(BIN)/python jobs/replication/make_pairs.py data runs/gec-pairs
	$(BIN)/distsearch train jobs/replication/train.yaml $(TRAIN_FLAGS)
	$(BIN)/distsearch run jobs/replication/search.yaml
	$(BIN)/distsearch report runs/replication --to runs/replication-report

# A run of its own, so that every point of a curve has the same sentences.
replicate-wide: replicate
	$(BIN)/distsearch run jobs/replication/search.yaml --output runs/replication-wide \
		--sample 50 --beams 1,2,4,10,20,50,100,500,1000 --exact 1,10,100
	$(BIN)/distsearch report runs/replication-wide --to runs/replication-wide-report

# Job files look in ./data, so a folder elsewhere is linked there.
data-folder:
	@test -d "$(DATA)" || { echo "$(DATA) is not a folder; give DATA=FOLDER (docs/data.md lists its files)"; exit 2; }
	@test "$(DATA)" -ef data || { rm -f data && ln -s "$$(cd "$(DATA)" && pwd -P)" data; }

# For a GPU host as it is: needs torch, triton, transformers, pytest and hypothesis, but no Ray, data or network.
gpu-check:
	$(PYTHON) -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch sees no GPU")'
	PYTHONPATH=src $(PYTHON) -m pytest tests/models/test_attention.py
	PYTHONPATH=src $(PYTHON) -m benchmarks.speed --model random:t5-small --budget 20000 --rounds 2 exact beams

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
