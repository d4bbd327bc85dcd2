PYTHON ?= python3

# -P keeps the checkout off the path, so that only a real installation counts.
ifeq ($(shell $(PYTHON) -P -c "import importlib.metadata as m; m.version('np-lightning')" 2>/dev/null && echo yes),yes)
RUN := $(PYTHON)
ENVIRONMENT :=
else
RUN := .venv/bin/python
ENVIRONMENT := .venv/.installed
endif

GPU_READY := $(shell $(PYTHON) -c "import importlib.util as u; assert all(map(u.find_spec, ['torch', 'lightning', 'jsonargparse']))" 2>/dev/null && echo yes)

.PHONY: demo test test-fast lint docs bench gpu-check reproduce results tools

demo: $(ENVIRONMENT)
	$(RUN) -m np_lightning fit --config configs/demo.yaml

# Many tests start a process, which would otherwise compile the package again where Python writes no bytecode.
test: tools
	$(RUN) -m compileall -q np_lightning
	$(RUN) -m pytest -q --numprocesses 2 --dist worksteal

test-fast: tools
	$(RUN) -m pytest -q --numprocesses 2 --dist worksteal -m "not slow"

lint: tools
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy

docs: tools
	$(RUN) -m tests.command_reference
	$(RUN) -m mkdocs build --strict

bench: $(ENVIRONMENT)
	$(RUN) -m benchmarks.training_step $(ARGS)

# Where the libraries are there already it runs from the checkout, since a GPU node may have no network.
gpu-check: $(if $(GPU_READY),,$(ENVIRONMENT))
	$(if $(GPU_READY),$(PYTHON),$(RUN)) -m benchmarks.gpu_check $(ARGS)

reproduce: $(ENVIRONMENT)
	$(RUN) -m np_lightning reproduce $(if $(SUITE),--suite $(SUITE)) $(ARGS)

results: $(ENVIRONMENT)
	$(RUN) -m tests.results_pages

# An installation by `pip install .` lacks these.
TOOLS := botorch material mkdocstrings_handlers mypy pyarrow ruff skimage submitit wheel xarray xdist
tools: $(ENVIRONMENT)
	@$(RUN) -c "import importlib.util as u; assert all(map(u.find_spec, '$(TOOLS)'.split()))" 2>/dev/null || \
		$(RUN) -m pip install --editable ".[dev]"

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(RUN) -m pip install --editable ".[dev]"
	touch $@
