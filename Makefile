PYTHON ?= python3
VENV ?= .venv
VM ?= .vm
BIN := $(VENV)/bin
NEWEST_PYTHON ?= python3.14

.PHONY: always run test oldest lint clients bench faults fuzz systemd-test

run: $(VENV)/installed  ## the daemon, in the foreground
	$(BIN)/hydrad serve

test: $(VENV)/dev-installed  ## tests that need a program you lack are skipped, with the reason
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

oldest: .oldest/installed  ## each dependency at its lower bound, on the newest Python
	.oldest/bin/pytest -n 4 --dist worksteal -m 'not (real or long or packaging)' --ignore tests/real $(ARGS)

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/check_agent_names.py
	$(BIN)/python scripts/check_field_owners.py

clients: .clients/installed .clients/node  ## the real agents for the tests, and the peers for the benchmark

bench: $(VENV)/dev-installed clients
	$(BIN)/python -m tests.bench $(ARGS)

faults: $(VENV)/dev-installed  ## the long forms of the tests; they take hours, so ARGS can name some
	$(BIN)/pytest -m long -s $(ARGS)

fuzz: $(VENV)/dev-installed
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tests.fuzz $(ARGS)

systemd-test: $(VENV)/installed .clients/installed  ## the units under a real systemd, in a virtual machine; needs root
	tests/systemd/vm.sh $(BIN)/python $(VM) $(ARGS)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/dev-installed: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.oldest/installed: pyproject.toml
	$(NEWEST_PYTHON) -m venv --clear .oldest
	.oldest/bin/python scripts/lower_bounds.py > .oldest/bounds.txt
	.oldest/bin/pip install --quiet --constraint .oldest/bounds.txt --editable '.[test,fit]'
	touch $@

CLIENTS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 \
	opencode-ai@1.19.5 @github/copilot@1.0.102 @earendil-works/pi-coding-agent@1.12.0 \
	@qwen-code/qwen-code@0.35.1
# The oldest releases that docs/reference/agents.md names, where those differ from the pins.
OLDEST := pi-oldest@npm:@earendil-works/pi-coding-agent@1.11.0 \
	qwen-oldest@npm:@qwen-code/qwen-code@0.24.4
# `make clients NEWEST=1` takes each one's latest release instead; plain `make clients` goes back.
WANTED := $(if $(NEWEST),$(shell echo $(CLIENTS) | sed -E 's/@[0-9][^ ]*/@latest/g'),$(CLIENTS))
PEERS := ccusage@20.0.24 ccstatusline@2.2.30 \
	$(if $(filter x86_64,$(shell uname -m)),@tokscale/cli-linux-x64-gnu@4.17.0)

.clients/installed: Makefile $(if $(NEWEST)$(wildcard .clients/newest),always)
	npm install --prefix .clients --no-save --ignore-scripts --no-audit --no-fund --loglevel error \
		$(WANTED) $(OLDEST) $(PEERS)
	chmod +x .clients/node_modules/@ccusage/*/bin/ccusage
	$(if $(NEWEST),touch,rm -f) .clients/newest
	touch $@

# Qwen Code and pi need Node 22.19, which Debian lacks. Without micromamba, your own node is tried.
.clients/node:
	! command -v micromamba >/dev/null || \
		micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge 'nodejs>=22.19,<23'
