PYTHON ?= python3
BIN := .venv/bin
# Modules are compiled when first used, and kept. Compiling all of them would double the time of setting up.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-torch gpu lint bench quality papers reliability

demo: .venv/installed
	$(BIN)/python examples/digits.py

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadgroup

# On every device that PyTorch finds, and without a GPU in Triton's interpreter. THOROUGH=1 adds costly variants.
test-torch: .venv/installed-dev .venv/installed-torch
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadgroup $(if $(THOROUGH),--thorough) tests/test_ranks.py tests/test_device*.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The peers get the BLAS kernels that they would pick themselves.
UNTUNED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE

bench: .venv/installed-bench
	$(UNTUNED) $(BIN)/python benchmarks/speed.py $(if $(DATA),"$(DATA)") $(if $(ONLY),--only "$(ONLY)") $(if $(PEERS),--peers "$(PEERS)")

gpu: test-torch .venv/installed-peers
	$(BIN)/python benchmarks/gpu.py "$(or $(DATA),$(error give DATA=FOLDER))"

quality: .venv/installed-bench
	$(UNTUNED) $(BIN)/python benchmarks/quality.py "$(or $(DATA),$(error give DATA=FOLDER))"

PAPERS := hinton_salakhutdinov_2006 hinton_osindero_teh_2006 salakhutdinov_murray_2008 salakhutdinov_hinton_2009

papers: .venv/installed
	for paper in $(PAPERS); do $(BIN)/python benchmarks/$$paper.py "$(or $(DATA),$(error give DATA=FOLDER))" || exit; done

reliability: .venv/installed-dev
	$(BIN)/python -m pytest --thorough tests/test_kills.py tests/test_fuzzing.py tests/test_runtime.py
	$(BIN)/python -m pytest --thorough -m thorough
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest --thorough tests/test_bounds.py tests/test_kernels.py
	$(BIN)/python benchmarks/reliability.py
	$(BIN)/python benchmarks/installation.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/installed-%: .venv/installed
	$(INSTALL) ".[$*]"
	touch $@
