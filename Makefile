# Everything is installed into .venv, at the versions in constraints.txt.
PYTHON ?= $(shell for python in python3 python3.15; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# With no terminal to ask at, missing system packages are installed without a question.
YES := $$(test -t 0 || echo --yes)
# Without stored bytecode, every test worker and service would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-full chaos soak lint bench setup pins

run: .venv/installed
	@exec $(BIN)/sendtrail up $(YES) $(ARGS)

# Tests mostly wait, so more run at once than there may be cores.
test: setup
	$(BIN)/pytest -n 6 --dist loadgroup -m "not slow" $(ARGS)

# These start whole stacks, and more than two at once starve each other on two cores.
test-full: setup
	@$(BIN)/python -m tests.support.programs $(YES)
	$(BIN)/pytest -n 2 --dist loadgroup --timeout 600 -m slow $(ARGS)

chaos: setup
	$(BIN)/python -m tests.chaos $(ARGS)

soak: setup
	$(BIN)/python -m tests.chaos --soak 20 $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup .venv/peers
	$(BIN)/python -m benchmarks $(ARGS)

setup: .venv/installed-dev
	@$(BIN)/sendtrail setup $(YES)

# Moves every pin to the newest version that pyproject.toml allows.
pins:
	rm -rf .venv
	$(MAKE) .venv/bin/pip
	$(BIN)/pip install --quiet -e '.[dev]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/bin/pip:
	@test -n "$(PYTHON)" || { echo "Sendtrail needs Python 3.15 or later." >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null \
		|| PYTHONPATH=src $(PYTHON) -m sendtrail.local.prerequisites $(YES)
	$(PYTHON) -m venv .venv

.venv/peers: benchmarks/peers/requirements.txt | .venv/bin/pip
	python$$(cat benchmarks/peers/.python-version) -m venv --clear $@
	$@/bin/pip install --quiet --ignore-requires-python -c constraints.txt -e .
	$@/bin/pip install --quiet --no-warn-conflicts -r $<

.venv/installed: pyproject.toml constraints.txt | .venv/bin/pip
	$(INSTALL) -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | .venv/bin/pip
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/installed
