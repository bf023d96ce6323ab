PYTHON ?= python3
BIN := .venv/bin
# Python compiles and keeps the modules that it imports, which is far faster than having pip compile them all.
INSTALL := $(BIN)/pip install -qq --no-compile --constraint constraints.txt --editable
unexport PYTHONDONTWRITEBYTECODE

DATA ?= data
LICENCES ?= /usr/share/common-licenses
TRAIN_FLAGS ?=
FRACTIONS := 32 16 8 4 2 1
# Three processes keep two cores busy, since tests with Ray often wait.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder

.PHONY: demo test test-quick lint benchmarks gpu-check memorisation banking77 challenges replicate replicate-wide data-folder

demo: .venv/runnable
	$(BIN)/distsearch run jobs/demo.yaml
	$(BIN)/distsearch report runs/demo --to runs/demo-report

test: .venv/installed
	$(PYTEST)

test-quick: .venv/installed
	$(PYTEST) -m 'not (ray or browser or download or large)'

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The studies. Each step resumes, or does nothing if it is finished.
memorisation: .venv/runnable
	$(BIN)/python jobs/memorisation/prepare.py $(LICENCES) runs/memorisation-texts
	$(BIN)/distsearch run jobs/memorisation/search.yaml
	$(BIN)/distsearch report runs/memorisation --to runs/memorisation-report

banking77: .venv/runnable data-folder
	$(BIN)/python jobs/banking77/prepare.py data/banking77 runs/banking77-texts
	$(BIN)/distsearch run jobs/banking77/search.yaml
	$(BIN)/python jobs/banking77/summarise.py runs/banking77 runs/banking77-texts/intents.txt

challenges: .venv/installed data-folder $(FRACTIONS:%=multi30k-%)
	$(BIN)/distsearch run jobs/challenges/search.yaml
	$(BIN)/distsearch report runs/challenges --to runs/challenges-report
	$(BIN)/distsearch report runs/challenges --to runs/captions-report --setup captions@multi30k \
		$(foreach part,$(filter-out 1,$(FRACTIONS)),--setup 'captions 1/$(part)@multi30k')

multi30k-%: .venv/installed data-folder
	$(BIN)/distsearch train jobs/challenges/train.yaml --fraction 1/$* --output runs/models/$@ $(TRAIN_FLAGS)

replicate: .venv/installed data-folder
	$(BIN)/python jobs/replication/make_pairs.py data runs/gec-pairs
	$(BIN)/distsearch train jobs/replication/train.yaml $(TRAIN_FLAGS)
	$(BIN)/distsearch run jobs/replication/search.yaml
	$(BIN)/distsearch run jobs/replication/speech.yaml
	$(BIN)/distsearch report runs/replication runs/replication-speech --to runs/replication-report

# A run of its own, so that every point of a curve has the same sentences.
replicate-wide: replicate
	$(BIN)/distsearch run jobs/replication/search.yaml --output runs/replication-wide \
		--sample 50 --beams 1,2,4,10,20,50,100,500,1000 --exact 1,10,100
	$(BIN)/distsearch report runs/replication-wide --to runs/replication-wide-report

# Job files look in ./data, so a folder elsewhere is linked there.
data-folder:
	@test -d "$(DATA)" || { echo "$(DATA) is not a folder; give DATA=FOLDER (docs/studies/data.md lists its files)"; exit 2; }
	@test "$(DATA)" -ef data || { rm -f data && ln -s "$$(cd "$(DATA)" && pwd -P)" data; }

# The timings of docs/performance.md. Rivals that are not installed are left out.
SPEED := $(BIN)/python -m benchmarks.speed --source data/wmt19/en-de.src
CONSTRAINTS := $(BIN)/python -m benchmarks.constraints --source data/wmt19/en-de.src --reference data/wmt19/en-de.ref
HARD := $(BIN)/python -m benchmarks.hard_sentences --source data/wmt19/en-de.src
benchmarks: .venv/installed data-folder
	$(SPEED) --sentences 40 --budget 3000 exact release
	$(SPEED) --sentences 64 --rounds 1 narrow
	$(SPEED) --sentences 2 --rounds 1 beams
	$(SPEED) --rounds 2 questions line few-shot neighbour host loading memory
	$(SPEED) --rounds 2 families --shapes opus-mt gpt2 smollm2-135m granite-135m olmo2-1b-4-layers
	$(SPEED) --rounds 2 --sentences 8 families --shapes gemma4-e2b-5-layers qwen3-30b-a3b-1-layer
	$(SPEED) --rounds 2 --sentences 8 --threads 1 families \
		--shapes bart-large pythia-160m gemma3-270m qwen3.5-0.8b-4-layers mamba-130m-4-layers
	$(SPEED) --budget 2000 lengths
	$(SPEED) --sentences 30 --budget 1000 precision
	$(BIN)/python -m benchmarks.draws --source data/wmt19/en-de.src --sentences 1 --rounds 1 --batch-sizes 256
	$(BIN)/python -m benchmarks.ensembles --rounds 1
	$(HARD) floors --budget 20000
	$(HARD) continue --line 1163 --exact 5000 --budget 20000
	$(HARD) split --line 463 --budget 1000000 --rounds 1
	$(BIN)/python -m benchmarks.scale split
	$(BIN)/python -m benchmarks.scale growth
	$(BIN)/python -m benchmarks.m2_speed data/conll14/official.m2 data/conll14/amu.hyp
	$(BIN)/python -m benchmarks.report_scale runs/report-scale --sentences 2000
	$(CONSTRAINTS) rows --sentences 8 --rounds 1
	$(CONSTRAINTS) setup --model FacebookAI/xlm-roberta-base
	$(CONSTRAINTS) terms --sentences 200 --exact-lines 20 --budget 1000
	$(BIN)/python -m benchmarks.harness --questions data/banking77/test.csv --count 12 --rounds 1
	$(BIN)/python -m benchmarks.events --seeds 16 --budget 800

# For a GPU host as it is: needs torch, triton, transformers, pytest and hypothesis, but no Ray, data or network.
gpu-check:
	$(PYTHON) -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch sees no GPU")'
	PYTHONPATH=src $(PYTHON) -m pytest tests/models/test_attention.py tests/models/test_devices.py
	PYTHONPATH=src $(PYTHON) -m benchmarks.speed --model random:t5-small --budget 20000 --rounds 2 exact beams usual
	PYTHONPATH=src $(PYTHON) -m benchmarks.speed --model random:llama-3-8b --dtype bfloat16 --sentences 64 --rounds 5 exact

# All that a run and its report need.
.venv/runnable: pyproject.toml constraints.txt
	@echo "Installing distsearch into .venv, with PyTorch and Ray. This is done once, and takes some minutes."
	@$(PYTHON) -m venv .venv
	@$(INSTALL) .
	@touch $@

# With the tools for tests, linting and training.
.venv/installed: pyproject.toml constraints.txt
	@echo "Installing distsearch and its development tools into .venv. This is done once, and takes some minutes."
	@$(PYTHON) -m venv .venv
	@$(INSTALL) '.[dev]'
	@touch $@ .venv/runnable
