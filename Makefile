PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench quality

demo: .venv/installed
	$(BIN)/python examples/digits.py

test: .venv/installed-dev
	$(BIN)/python -m pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The peers get the BLAS kernels that they would pick themselves.
UNTUNED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE

bench: .venv/installed-bench
	$(UNTUNED) $(BIN)/python benchmarks/speed.py $(if $(DATA),--data "$(DATA)") $(if $(PEERS),--peers "$(PEERS)")

quality: .venv/installed-bench
	$(UNTUNED) $(BIN)/python benchmarks/quality.py "$(or $(DATA),$(error give DATA=FOLDER))" $(if $(PEERS),--peers "$(PEERS)")

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
