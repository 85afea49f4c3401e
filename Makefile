# Each target makes its own virtual environment, and needs only Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto \
	--maxprocesses 4 --dist loadgroup

.PHONY: demo test quick coverage lint docs clean

demo: $(VENV)/.base
	$(BIN)/python docs/examples/demo.py

test: $(VENV)/.test
	$(PYTEST)

quick: $(VENV)/.test
	$(PYTEST) tests/data tests/models tests/test_layers.py tests/test_public_api.py \
		tests/estimators/test_reference_fits.py -k "not dask"

coverage: $(VENV)/.test
	$(PYTEST) --cov --cov-report=term-missing:skip-covered

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.docs
	$(BIN)/sphinx-build -q -W --keep-going docs build/html

clean:
	rm -rf $(VENV) build docs/generated *.egg-info

$(VENV)/.base: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# A stamp file for each extra that has been installed.
$(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
