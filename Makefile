PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

# The Node that `make` installs takes precedence over the system's.
export PATH := $(CURDIR)/.node/bin:$(PATH)
# Without cached bytecode, each process that the tests and benchmarks start would recompile dshsim.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast recordings lint bench corpus mutation node actionlint chromium

demo: $(VENV)/installed
	@printf '\nA real incident, in which four cases fail on purpose:\n\n'
	$(BIN)/dshsim repro dsh-im-70 --out reports/dsh-im-70
	@printf '\nNow every scenario, on the reference plugins:\n\n'
	$(BIN)/dshsim run

test: $(VENV)/installed-dev node actionlint chromium
	$(BIN)/pytest --numprocesses=auto --dist=loadfile

test-fast: $(VENV)/installed
	$(BIN)/pytest --numprocesses=auto --dist=loadfile -m 'not (node or real_host or browser or dev_dependency or slow)'

recordings: TESTS ?= tests/fidelity
recordings: $(VENV)/installed-dev node
	$(BIN)/pytest --record=$(or $(HOST),$(error Name a build of DSH, as in: make recordings HOST=real:PATH)) $(TESTS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/installed node
	$(BIN)/python benchmarks/speed.py $(ARGS)

corpus: $(VENV)/installed node
	@test -n "$(PLUGINS)" || { echo 'Name the directory of the checkouts: make corpus PLUGINS=DIRECTORY' >&2; exit 2; }
	set -f; $(BIN)/python -m scripts.corpus --plugins "$(PLUGINS)" $(ARGS)

mutation: $(VENV)/installed node
	$(BIN)/python -m scripts.mutation $(ARGS)

node: $(VENV)/installed
	@$(BIN)/python -c 'from dshsim.node.installation import find_node; find_node()' 2>/dev/null \
	  || micromamba create --yes --quiet --prefix "$(CURDIR)/.node" --override-channels --channel conda-forge 'nodejs=26' \
	  || { echo 'The tests need Node 26.13.1 or later on PATH, or micromamba to install it with.' >&2; exit 1; }

actionlint: $(VENV)/installed
	@command -v actionlint >/dev/null || test -x $(BIN)/actionlint \
	  || { micromamba create --yes --quiet --prefix "$(CURDIR)/$(VENV)/actionlint" --override-channels --channel conda-forge actionlint \
	       && ln -sf ../actionlint/bin/actionlint $(BIN)/actionlint; } \
	  || { echo 'The tests need actionlint on PATH, or micromamba to install it with.' >&2; exit 1; }

# Debian's package needs root. For other users, Playwright's build is installed in the user's cache.
chromium: $(VENV)/installed-dev
	@command -v chromium >/dev/null || command -v chromium-browser >/dev/null || command -v google-chrome >/dev/null \
	  || if [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
	       apt-get -qq update; \
	       DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 install --no-install-recommends chromium >/dev/null; \
	     else $(BIN)/playwright install --only-shell chromium; fi \
	  || { echo 'The tests need Chromium or Chrome on PATH. On Debian: sudo apt-get install chromium' >&2; exit 1; }

$(VENV)/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' \
	  || { echo 'dshsim needs Python 3.15 or later. Name one, as in: make PYTHON=python3.15' >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable . --group dev
	touch $@
