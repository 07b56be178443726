PYTHON ?= python3
# The tests mostly wait on real processes, so more of them run at once than there are cores.
WORKERS ?= 4
QUICK_WORKERS ?= 3

BIN := .venv/bin
# By file, so that tests which share a running site start it once.
PYTEST := $(BIN)/pytest --dist loadfile
# Runs the targets that follow it two at a time, and to their ends if one fails.
IN_TWO_LANES := --no-print-directory --keep-going --jobs 2 LANES=2
# The checks load Django's settings, and should neither read nor touch your own installation.
DEFAULT_SETTINGS := AGENDA_CONFIG=/dev/null AGENDA_HOME=.venv/lint-home DATABASE_URL=
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --native-tls --universal --python-version 3.11 \
	--custom-compile-command "make lock"

# Or each of the tests' processes would compile the project and the tests again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help messages run quick test test-slow cluster chaos failover bench lint lock tools
.PHONY: quick-tests all-tests sqlite-tests
ifndef LANES
.NOTPARALLEL:
endif

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

run: .venv/.runtime ## Set up and start Agenda, with example jobs the first time
	@exec scripts/run

quick: tools .venv/.dev ## Run the checks, and a sample of the in-process tests
	@$(MAKE) $(IN_TWO_LANES) quick-tests lint

test: tools .venv/.dev ## Install what is missing, then run every check and test
	@$(MAKE) $(IN_TWO_LANES) all-tests lint sqlite-tests

quick-tests:
	$(PYTEST) -n $(QUICK_WORKERS) --quick

all-tests:
	$(PYTEST) -n $(WORKERS) --durations 10

# Its output is held back to its end, since the other tests are printing too.
sqlite-tests:
	@output=$$(AGENDA_TEST_STORAGE=sqlite $(BIN)/pytest -q -m "database and not slow" \
		tests/triggers tests/orchestration 2>&1); status=$$?; printf '\nOn SQLite:\n%s\n' "$$output"; exit $$status

test-slow: tools .venv/.dev ## Run the long tests that `make test` leaves out
	$(BIN)/pytest -m slow
	AGENDA_TEST_PROXY=tls $(BIN)/pytest -m "" tests/browser

messages: tools .venv/.dev ## Collect new strings into the pt-BR catalogue, and compile it
	$(BIN)/python -m tests.console.catalogue

bench: tools .venv/.runtime .venv/peers/.installed ## Measure Agenda beside its peers; ARGS=--help for the parts
	$(BIN)/python -m benchmarks $(ARGS)

cluster: tools .venv/.runtime ## Show three executors on this machine, and which one to kill
	@exec $(BIN)/python -m tests.cluster.demo

chaos: tools .venv/.dev ## Deal 200 faults to a cluster and check every promise; ARGS=--help lists the options
	$(BIN)/python -m tests.cluster.chaos $(ARGS)

failover: tools .venv/.dev ## Measure how soon a job moves when its server is killed
	$(BIN)/python -m tests.cluster.failover $(ARGS)

lint: .venv/.dev ## Check style, types, the direction of imports, and that no migration is missing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(DEFAULT_SETTINGS) $(BIN)/mypy
	$(BIN)/lint-imports
	$(DEFAULT_SETTINGS) $(BIN)/python manage.py makemigrations --check --dry-run

lock: $(BIN)/uv ## Write requirements*.txt from pyproject.toml; with UPGRADE=1, take the newest versions
	$(COMPILE) $(if $(UPGRADE),--upgrade) --output-file requirements.txt
	$(COMPILE) $(if $(UPGRADE),--upgrade) --output-file requirements-dev.txt --extra dev \
		--constraint requirements.txt --no-annotate

tools:
	@scripts/install-test-tools

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or \
	sys.exit("Agenda needs Python 3.11 or later. Name one, as in: make run PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

.venv/.runtime: pyproject.toml requirements.txt | $(BIN)/pip
	@echo "Installing Agenda into .venv. The first time, this takes a minute or two."
	@$(BIN)/pip install --quiet --constraint requirements.txt --editable .
	@touch $@

.venv/.dev: pyproject.toml requirements-dev.txt | $(BIN)/pip
	@echo "Installing Agenda and its test tools into .venv. The first time, this takes a few minutes."
	@$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable '.[dev]'
	@touch $@

.venv/peers/.installed: benchmarks/requirements.txt | $(BIN)/pip
	@echo "Installing the benchmark's peers into .venv/peers."
	@$(BIN)/python -m venv .venv/peers
	@.venv/peers/bin/pip install --quiet --constraint requirements.txt --requirement $<
	@touch $@
