PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
STUBBED := typedflow.music.messages $(filter-out README allowlist,$(basename $(notdir $(wildcard stubs/*))))

.PHONY: demo test quick lint docs site pictures bench vscode

demo: .venv/installed
	$(BIN)/typedflow demo

test: lint site
	$(BIN)/pytest --numprocesses 2 --dist loadfile
	$(BIN)/python .ci/other_pythons.py
	$(BIN)/python .ci/lowest_versions.py

# The types, the run time, the stages and the plugin's agreement with them: about a minute.
quick: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile --quiet tests/schema tests/core tests/stages tests/specs \
		tests/aero/test_pipeline.py tests/aero_data/test_dataset.py tests/plugin/test_agreement.py \
		tests/package/test_api.py tests/package/test_pickles.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	MYPYPATH=stubs PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python $(BIN)/python -m mypy.stubtest \
		--ignore-missing-stub --allowlist stubs/allowlist.txt $(STUBBED)

# Writes the generated pages again, and builds the site. The tests fail while one of those pages is stale.
docs: .venv/installed-dev
	$(BIN)/python -m manual
	$(MAKE) site
	@echo "The site is in build/site. To read and search it: $(BIN)/python -m mkdocs serve"

site: .venv/installed-dev
	$(BIN)/python -m mkdocs build

# The guide's pictures are what its code draws. This needs Graphviz and Chromium.
pictures: .venv/installed-dev
	$(BIN)/python -m manual.pictures

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks

# The extension for VS Code. It needs Node.js 20 or later.
vscode:
	cd editors/vscode && npm install --no-package-lock --no-audit --no-fund \
		&& npx vsce package --skip-license --allow-missing-repository --out ../../typedflow.vsix

# torch goes first, so that no other package picks a build of it.
.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) torch
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable ".[vtk,hdf5,zarr,music,dask,plot,lsp,lightning,docs,dev]"
	touch $@

.venv/installed-bench: .venv/installed-dev
	$(PIP) --editable ".[bench]"
	$(PIP) --no-deps nvidia-physicsnemo==2.3.0 the_well==1.2.0
	touch $@
