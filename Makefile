# Each target sets up what it needs in a virtual environment. Paths are relative, so that the
# checkout's own may hold spaces.

PYTHON ?= python3
VENV ?= .venv
# Two for each core, since many tests spend their time waiting.
PYTEST_ARGS ?= -n $(shell expr 2 \* $$(nproc)) --maxprocesses 8 --dist worksteal

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install -qq --disable-pip-version-check -c constraints.txt
DEMO := build/demo

.ONESHELL:
.SHELLFLAGS := -ec
.PHONY: help demo test test-all clients lint benchmark

help:
	@echo "make demo    install Kuntur in $(VENV), run the sweep in examples/ and show its result"
	echo "make test    run the tests (PYTEST_ARGS=... chooses among them)"
	echo "make test-all  also run the long ones"
	echo "make clients install Dask, Parsl, pycondor and Snakemake, so that make test runs them"
	echo "make lint    check style, types and the layers of imports"
	echo "make benchmark  measure Kuntur beside its peers (BENCHMARK_ARGS=--help lists the options)"
	echo "PYTHON=python3.12 chooses the Python of a new $(VENV)"

# In a copy and with a pool of its own, so that neither the checkout nor your pool is touched.
demo: $(VENV)/installed-kuntur
	@unset KUNTUR_CONFIG
	export KUNTUR_HOME="$$PWD/$(DEMO)/pool" PATH="$$(cd $(BIN) && pwd):$$PATH"
	kuntur down >/dev/null
	rm -rf $(DEMO)
	mkdir -p $(DEMO)
	cp -R examples/percolation/. $(DEMO)
	cd $(DEMO)
	rm -f results/*
	trap 'kuntur down >/dev/null' EXIT
	trap 'exit 130' HUP INT TERM
	printf '\n$$ cd $(DEMO)    # a copy of examples/percolation\n'
	printf '$$ kuntur run percolation.sub\n'
	kuntur run percolation.sub
	printf '\n$$ python3 summarize.py\n'
	python3 summarize.py
	printf '\nTo run your own jobs: . $(BIN)/activate, then kuntur run FILE\n'

test: $(VENV)/installed-test
	$(BIN)/python -m pytest $(PYTEST_ARGS)

test-all: $(VENV)/installed-test
	$(BIN)/python -m pytest -m '' $(PYTEST_ARGS)

clients: $(VENV)/installed-clients $(VENV)/installed-snakemake

lint: $(VENV)/installed-lint
	@set -x
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/installed-bench
	$(BIN)/python benchmarks/run.py $(BENCHMARK_ARGS)

$(VENV)/installed-kuntur: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Kuntur in $(VENV)"
	$(INSTALL) -e .
	# pip compiles what it copies, but not this, and PYTHONDONTWRITEBYTECODE would keep it so.
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/installed-test: $(VENV)/installed-kuntur
	@echo "Installing the test tools"
	$(INSTALL) -e '.[test]'
	$(INSTALL) --only-binary htcondor -e '.[oracle]' 2>/dev/null ||
		echo "HTCondor's wheel cannot be installed here: the tests that compare with it will skip."
	touch $@

# What lint, test and clients need, in one run of pip.
$(VENV)/installed-all: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Kuntur and all that checks it in $(VENV)"
	$(INSTALL) --only-binary htcondor -e '.[lint,test,oracle,clients]'
	$(BIN)/python -m compileall -q src
	cd $(VENV)
	touch installed-kuntur installed-lint installed-test installed-clients installed-all

$(VENV)/installed-clients: $(VENV)/installed-kuntur
	@echo "Installing dask-jobqueue, Parsl and pycondor"
	$(INSTALL) -e '.[clients]'
	touch $@

# Apart, since its plugin needs HTCondor's 24.x wheel, which the tests use as their older client.
$(VENV)/installed-snakemake: tests/bindings/requirements.txt | $(BIN)/pip
	@echo "Installing Snakemake and HTCondor's 24.x wheel"
	$(BIN)/python -m venv --without-pip $(VENV)/snakemake
	$(BIN)/python -m pip --python $(VENV)/snakemake/bin/python install -qq \
		--disable-pip-version-check -r tests/bindings/requirements.txt
	touch $@

$(VENV)/installed-bench: $(VENV)/installed-kuntur
	@echo "Installing HyperQueue, HTCondor's wheel and matplotlib"
	$(INSTALL) --only-binary htcondor,hyperqueue -e '.[bench,oracle]' ||
		echo "They cannot be installed here: the benchmark will leave them out."
	touch $@

$(VENV)/installed-lint: $(VENV)/installed-kuntur
	@echo "Installing the linters"
	$(INSTALL) -e '.[lint]'
	touch $@

# Debian and Ubuntu ship Python without ensurepip. There, pip comes from the system's own pip, or
# else from their package of pip's wheel, which apt fetches without root.
$(BIN)/pip:
	@if ! "$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
		found=$$("$(PYTHON)" --version 2>&1) || found="not there"
		echo "ERROR: Kuntur needs Python 3.11 or later, and $(PYTHON) is $$found." >&2
		echo "Name a newer one: make $(MAKECMDGOALS) PYTHON=python3.12" >&2
		exit 1
	fi
	if "$(PYTHON)" -m venv $(VENV) >/dev/null 2>&1; then exit 0; fi
	"$(PYTHON)" -m venv --without-pip $(VENV)
	if "$(PYTHON)" -m pip --python $(BIN)/python install -qq pip 2>/dev/null; then exit 0; fi
	scratch=$$(mktemp -d)
	trap 'rm -rf "$$scratch"' EXIT
	if (cd "$$scratch" && apt-get download python3-pip-whl && dpkg-deb -x ./*.deb .) >/dev/null 2>&1
	then
		wheel=$$(ls "$$scratch"/usr/share/python-wheels/pip-*.whl)
		if $(BIN)/python "$$wheel/pip" install -qq --no-index "$$wheel"; then exit 0; fi
	fi
	package=$$("$(PYTHON)" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')
	echo "ERROR: $(PYTHON) has neither ensurepip nor pip, so nothing can be installed." >&2
	echo "On Debian or Ubuntu: sudo apt update && sudo apt install $$package" >&2
	exit 1
