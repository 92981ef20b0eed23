PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# nvcc comes from NVIDIA's wheel only where the machine has none.
COMMA := ,
TEST_EXTRAS := dev$(if $(shell command -v nvcc),,$(COMMA)nvcc)

.PHONY: demo test lint

# On a copy, since the other fixtures would count as parts of the same program.
demo: $(VENV)/.installed
	@copy=$$(mktemp -d) && trap 'rm -r "$$copy"' EXIT && cp -r fixtures/case.h fixtures/composed "$$copy" && \
		cd "$$copy" && "$(abspath $(BIN))/cuda-refactor" diff composed/all-four.cu

test: $(VENV)/.installed-for-tests
	$(BIN)/pytest -n auto --dist worksteal

lint: $(VENV)/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict cuda_refactor transforms
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-for-tests: $(VENV)/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$(TEST_EXTRAS)]'
	@touch $@
