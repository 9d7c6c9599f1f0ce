# Each target makes the virtual environment and installs what it needs. Only Python 3.11+ is required.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell nproc 2>/dev/null || echo auto)

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: help demo test lint bench soak
.PRECIOUS: $(VENV)/has-group-%

help:
	@echo "make demo    run kernels through clq's own API, and through PyOpenCL"
	@echo "make test    run the tests, or those in TESTS=PATH"
	@echo "make lint    check style, types and the layers of imports"
	@echo "make bench   run the benchmarks, or the one in TOPIC=NAME; TOPIC=--list names them"
	@echo "make soak    compare random kernels with plain C for a minute, or as in SOAK=OPTIONS"

demo: $(VENV)/has-group-demo
	$(BIN)/python examples/demo.py
	@echo; echo "The other way in: PyOpenCL, with clq as its driver."; echo
	$(BIN)/python examples/pyopencl_service.py

test: $(VENV)/has-group-test
	$(BIN)/python -m pytest -q --numprocesses=$(JOBS) --maxprocesses=8 --dist=worksteal $(TESTS)

# mypy reads the types of the optional dependencies, which come with the tests.
lint: $(VENV)/has-group-lint $(VENV)/has-group-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-group-test
	$(BIN)/python -m benchmarks $(TOPIC)

soak: $(VENV)/has-clq
	$(BIN)/python -m tools.soak $(SOAK)

$(VENV)/has-clq: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("clq needs Python 3.11 or later: try make PYTHON=python3.11")'
	@echo "Installing clq into $(VENV). The first time, this downloads about 180 MB."
	@test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	@touch $@

# pip reads dependency groups from 25.1 on.
$(VENV)/has-group-%: $(VENV)/has-clq
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) --group $*
	@touch $@
