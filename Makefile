PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEERS := $(VENV)/peers

.PHONY: run rehearse test test-slurm lint bench

run: $(VENV)/.has-app
	@$(BIN)/dendrotune $(ARGS)

rehearse: $(VENV)/.has-test
	@$(BIN)/python -m tests.standin $(ARGS)

test: $(VENV)/.has-test
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

# As root. The daemons have no network but their own loopback, and none outlives the shell.
test-slurm: $(VENV)/.has-test
	unshare --net --pid --mount-proc --kill-child sh -c '"$$@"; exit $$?' sh \
		$(BIN)/pytest tests/slurm $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench $(PEERS)/.ready
	SPIKING_PEERS=$(PEERS)/bin/python $(BIN)/python -m tests.benchmarks $(ARGS)

# On Python 3.11, Brian 2 needs an older NumPy than the program gets.
$(PEERS)/.ready: | $(BIN)/pip
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet 'numpy<2.3' setuptools brian2 nest-simulator arbor
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Dendrotune needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-app: pyproject.toml | $(BIN)/pip
	@echo "Installing Dendrotune and its libraries into $(VENV); this takes a minute, once."
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.has-%: $(VENV)/.has-app
	@echo "Installing the $* extra into $(VENV)."
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
