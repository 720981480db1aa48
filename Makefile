PYTHON ?= python3
VENV ?= .venv
FEATURECACHE_PEERS ?= $(CURDIR)/.peers
export FEATURECACHE_PEERS
BIN := $(VENV)/bin
PEER_TOOLS := -e . hypothesis pytest pytest-timeout scipy

.PHONY: demo test test-peers test-wheel stress lint bench peers gpu

demo: $(VENV)/.ready
	$(BIN)/python examples/train_sage.py

test: $(VENV)/.ready
	$(BIN)/python -m pytest -q

# The drop-ins beside DGL 2.3, DGL 1.1 and pyg-lib, which need older versions of Python and torch.
test-peers: export NUMBA_CACHE_DIR = $(FEATURECACHE_PEERS)/kernels
test-peers: peers $(FEATURECACHE_PEERS)/dgl1/.ready
	$(FEATURECACHE_PEERS)/dgl/bin/python -m pytest -q tests/dropin tests/loader tests/sampling
	$(FEATURECACHE_PEERS)/pyg/bin/python -m pytest -q tests/dropin
	$(FEATURECACHE_PEERS)/dgl1/bin/python -m pytest -q -k 'dgl or drop_ins_record'

test-wheel:
	tests/install.sh wheel python3.15

stress: $(VENV)/.ready
	FEATURECACHE_SOAK=10000 $(BIN)/python -m pytest -qs tests/loader/test_soak.py
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(abspath $(VENV))/bounds $(BIN)/python -m pytest -q --ignore tests/test_examples.py

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.ready peers
	$(BIN)/python -m benchmarks.compare --dropins
	$(BIN)/python -m benchmarks.internals
	$(BIN)/python -m benchmarks.step
	$(BIN)/python -m benchmarks.survey

peers: $(FEATURECACHE_PEERS)/dgl/.ready $(FEATURECACHE_PEERS)/pyg/.ready

# Uses the torch that the machine has, and downloads nothing.
gpu:
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'torch finds no CUDA device'"
	$(PYTHON) -m pip install -q --no-index --no-deps --no-build-isolation -e .
	$(PYTHON) -m pytest -q -m gpu --ignore tests/dropin
	$(PYTHON) -m pytest -q -m 'not gpu' tests/fill/test_kernels.py tests/resident -k 'not compile'
	$(PYTHON) -m benchmarks.gpu

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@

$(FEATURECACHE_PEERS)/dgl/.ready:
	micromamba create -qy -p $(@D) -c conda-forge python=3.11 "dgl=2.3.0=py311h1772aec_0" "numpy<2" "torchdata<0.10" pip
	$(@D)/bin/python -m pip install -q "numpy<2" pandas $(PEER_TOOLS)
	touch $@

$(FEATURECACHE_PEERS)/dgl1/.ready:
	micromamba create -qy -p $(@D) -c conda-forge python=3.11 pip
	$(@D)/bin/python -m pip install -q dgl==1.1.3 torch==2.13.0 lightning torch-geometric triton $(PEER_TOOLS)
	touch $@

$(FEATURECACHE_PEERS)/pyg/.ready:
	micromamba create -qy -p $(@D) -c conda-forge python=3.11 pyg-lib=0.4.0 pip
	$(@D)/bin/python -m pip install -q torch-geometric $(PEER_TOOLS)
	touch $@
