PYTHON ?= python3
# Each test worker starts a control plane of its own, and often waits for it: three fill two cores.
WORKERS ?= 3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# The first of these that is installed.
ENGINE ?= $(firstword $(foreach each,docker podman buildah,$(if $(shell command -v $(each)),$(each))))
IMAGE ?= localhost/berth:$(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
NEED_ENGINE = $(or $(ENGINE),$(error Install docker, podman or buildah))

.PHONY: demo test lint race perf soak manifests dist image smoke constraints

# Pass flags as in: make demo ARGS=--keep
demo: $(VENV)/.demo
	$(BIN)/berth demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadfile $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

race: $(VENV)/.dev
	$(BIN)/python -m perf.race $(ARGS)

# Every figure of docs/reference/performance.md, and its plot. It takes about an hour.
perf: PERF = $(BIN)/python -m perf.$(1) --record $(VENV)/runs.jsonl
perf: $(VENV)/.dev
	rm -f $(VENV)/runs.jsonl
	$(call PERF,race)
	$(call PERF,latency)
	$(call PERF,bystanders) --repeats 1
	$(call PERF,large)
	$(call PERF,startup)
	$(call PERF,levels)
	$(call PERF,engine) --nodes 500 --nodes 1500 --nodes 5000 --nodes 15000 --nodes 50000
	$(call PERF,engine) --bound 0 --bound 150000 --workload basic --workload ha --workload scale-up
	$(call PERF,simulate)
	$(call PERF,growth)
	$(BIN)/python -m perf.profile
	$(BIN)/python -m perf.plot $(VENV)/runs.jsonl docs/reference/performance.svg

soak: $(VENV)/.dev
	$(BIN)/python -m perf.soak $(ARGS)

# Renders the plain manifests from the chart. A test checks that they match.
manifests: $(VENV)/.dev
	$(BIN)/python -m tests.support.chart

dist: $(VENV)/.dev
	$(BIN)/python -m build

image:
	$(NEED_ENGINE) build $(BUILD_FLAGS) --tag=$(IMAGE) \
		$(if $(PYTHON_IMAGE),--build-arg=PYTHON_IMAGE=$(PYTHON_IMAGE)) .

# Tests the image that `make image` built.
smoke: $(VENV)/.dev
	BERTH_ENGINE=$(NEED_ENGINE) BERTH_IMAGE=$(IMAGE) BERTH_BUILD_FLAGS='$(BUILD_FLAGS)' \
		$(BIN)/pytest tests/image/smoke.py $(ARGS)

# Pins what is installed now. To upgrade, empty constraints.txt and remove .venv first.
constraints: $(VENV)/.dev
	$(BIN)/python -m pip list --format=freeze --exclude-editable --exclude pip \
		--exclude setuptools > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Berth needs Python 3.11 or later. Try: make PYTHON=python3.11"; exit 2; }
	$(PYTHON) -m venv $(VENV) || { rm -rf $(VENV); exit 2; }

$(VENV)/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[sandbox]'
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@
