PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
TWO_AT_A_TIME := --numprocesses 2 --dist loadfile

.PHONY: demo up notebook test quick lint docs pictures benchmarks constraints

demo: $(INSTALLED)
	$(BIN)/seaglass demo

up: $(INSTALLED)
	$(BIN)/seaglass up

notebook: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt jupyterlab ipywidgets
	mkdir -p runs
	$(BIN)/jupyter lab runs

test: $(INSTALLED)
	$(BIN)/pytest $(TWO_AT_A_TIME)

# The library, without the tests that train at length or open reports.
quick: $(INSTALLED)
	$(BIN)/pytest $(TWO_AT_A_TIME) $(addprefix --ignore=tests/,flows deployments report released pate training test_docs.py)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

pictures: $(INSTALLED)
	$(BIN)/python -m docs.tools.pictures

benchmarks: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[benchmarks]"
	$(BIN)/pip install --quiet --no-deps aeon==1.6.0 # it caps numba and pandas, but runs with ours
	python3.12 -m venv build/shapiq # its newest approximators need Python 3.12
	build/shapiq/bin/pip install --quiet shapiq==1.8.0 lightgbm xgboost-cpu numpy==2.4.6
	$(BIN)/python -m benchmarks

constraints:
	$(BIN)/pip list --format freeze --exclude-editable --exclude pip | sed 's/+cpu$$//' > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
