PYTHON ?= python3
BIN := .venv/bin
UV := .tools/bin/uv
SYNC := $(UV) sync --quiet --frozen --inexact --python $(PYTHON)
# Many containers turn the byte-code cache off, and each command would then compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-guest lint benchmarks fuzz install

demo: install
	@$(BIN)/guacs demo $(ARGS)

test: .venv/developer
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(if $(filter-out 0,$(SLOW)),,-m "not slow") $(ARGS)

test-guest: .venv/developer
	$(BIN)/python -m tests.guest $(ARGS)

lint: .venv/developer
	$(UV) lock --quiet --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/developer
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: .venv/developer
	@$(SYNC) --all-extras --group fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)

install: .venv/user

.venv/user: pyproject.toml uv.lock | $(UV)
	@echo "Installing GUACS into .venv" >&2
	@$(SYNC) --no-dev
	@touch $@

.venv/developer: pyproject.toml uv.lock | $(UV)
	@echo "Installing GUACS, its extras and the test tools into .venv" >&2
	@$(SYNC) --all-extras
	@touch $@ .venv/user

# uv installs from the lock file. It has its own environment so that it never reinstalls itself.
$(UV):
	@$(PYTHON) -m venv .tools
	@.tools/bin/pip install --quiet --disable-pip-version-check uv
