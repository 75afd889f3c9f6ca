PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test faults cluster lint

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/augsweep demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

faults: install
	$(BIN)/pytest -m faults

# As root, on Debian or Ubuntu. The tests start their own servers, in network namespaces with no route out.
cluster: install
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq iproute2 strace postgresql slurm-wlm
	$(BIN)/pytest tests/cluster -m ''

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports
