PYTHON ?= python3
BIN := .venv/bin
export PEERS ?= .peers
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
	XLA_FLAGS="--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

.PHONY: demo test lint notebooks docs installs bench accuracy

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: .venv/ready
	$(BIN)/python notebooks/quickstart.py

test: .venv/ready
	$(ONE_THREAD) $(BIN)/pytest --numprocesses auto --dist worksteal

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/docs-ready: .venv/ready
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	touch $@

notebooks: .venv/docs-ready
	$(BIN)/jupyter execute --inplace notebooks/*.ipynb

docs: .venv/docs-ready
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/docs

installs: .venv/ready
	.ci/installs

# pymc-extras holds PyMC back, and Stan is not a Python package, so peers live apart.
$(PEERS)/ready:
	micromamba create --yes --prefix $(abspath $(PEERS)) --channel conda-forge python=3.12 pip cmdstan r-depmixs4
	$(PEERS)/bin/python -m pip install cmdstanpy dynamax hmmlearn "numba>=0.65" numpyro pymc-extras pytest statsmodels
	touch $@

bench: .venv/ready $(PEERS)/ready
	mkdir -p output
	$(ONE_THREAD) $(BIN)/python -m benchmarks.speed $(PARTS)

accuracy: .venv/ready $(PEERS)/ready
	$(ONE_THREAD) $(BIN)/python -m benchmarks.order_accuracy
	$(ONE_THREAD) $(BIN)/python -m benchmarks.shape_accuracy
	$(ONE_THREAD) $(BIN)/python -m benchmarks.flaw_accuracy
	$(ONE_THREAD) $(BIN)/python -m benchmarks.null_accuracy
	$(ONE_THREAD) $(BIN)/python -m benchmarks.evidence_accuracy
	$(ONE_THREAD) $(BIN)/python -m benchmarks.real_series
