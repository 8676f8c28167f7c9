# up, down, env and setup are the ones that `slipway new` gives to every project.
TEMPLATE = components/cli/template
INSTALL = sh $(TEMPLATE)/venv.sh "$(PYTHON)" pyproject.toml --editable
VENV = $(INSTALL) .
include $(TEMPLATE)/Makefile

PY = .venv/bin/python

.PHONY: dev lint test test-compat test-vm soak bench
dev: setup
	@$(INSTALL) '.[dev]'

lint: dev
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	.venv/bin/lint-imports

test: lint
	$(PY) -m pytest -n 3 --ignore=tests/vm --ignore=tests/bench --ignore=tests/compat $(ARGS)

# Needs Go. SINCE=COMMIT names the Slipway to upgrade from.
ON_TODAYS_PULUMI = tests/library tests/hooks tests/config/test_pulumi.py tests/cluster/test_second_run.py tests/cluster/test_ownership.py
test-compat: dev
	$(PY) -m tests.compat.programs
	SINCE="$(SINCE)" $(PY) -m pytest tests/compat $(ARGS)
	$(PY) -m pytest -p tests.compat.todays_pulumi $(ON_TODAYS_PULUMI)

# The bed prepares the guests' image, then runs pytest inside its own network namespace.
test-vm: dev
	$(PY) -m tests.vm.bed $(PY) -m pytest $(or $(ARGS),tests/vm)

soak: dev
	$(PY) -m tests.soak $(ARGS)

bench: dev
	$(PY) -m tests.bench $(ARGS)
