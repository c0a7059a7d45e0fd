PYTHON ?= python$(shell cat .python-version)
TORCH := torch==2.16.0
BIN := .venv/bin
READY := .venv/.ready

# pip would take a minute to compile every installed file. Python compiles the few that are imported, and keeps them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest install benchmark

demo: $(READY)
	$(BIN)/longtail demo

test: $(READY)
	$(MAKE) --no-print-directory --jobs=2 lint pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

benchmark: $(READY)
	$(BIN)/python benchmarks/run.py "$(DATA)"

install: $(READY)

$(READY): pyproject.toml Makefile .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --no-compile $(TORCH) --editable ".[all]"
	touch $@
