# Each target sets up what it needs in .venv. Any python3 will do: uv finds or downloads the
# version in .python-version.
BIN := .venv/bin
UV ?= $(or $(shell command -v uv),.tools/uv/bin/uv)
INSTALL := $(BIN)/pip install --constraint constraints.txt --editable

.PHONY: demo test lint upgrade

demo: .venv/runtime-installed
	$(BIN)/steelsight demo $(ARGS)

test: .venv/dev-installed
	$(BIN)/pytest --numprocesses 4 $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

upgrade: .venv/created
	$(BIN)/pip install --upgrade --upgrade-strategy eager --editable '.[cuda,train,dev]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.tools/uv/bin/uv:
	python3 -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

.venv/created: .python-version | $(UV)
	$(UV) run --no-project --isolated --python $$(cat $<) python -m venv --clear .venv
	@touch $@

.venv/runtime-installed: pyproject.toml constraints.txt .venv/created
	$(INSTALL) .
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt .venv/created
	$(INSTALL) '.[train,dev]'
	@touch $@ .venv/runtime-installed
