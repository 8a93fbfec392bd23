PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

EXAMPLES := video ocr encoder two_tasks metric_learning vocoder compression

.PHONY: demo examples test lint

demo: .venv/demo.installed
	$(BIN)/refluid run demo/digits.py

examples: $(EXAMPLES:%=example-%)

example-%: .venv/examples.installed
	$(BIN)/refluid run -m examples.$*

test: .venv/dev.installed
	$(BIN)/pytest -q -n 2

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.PRECIOUS: .venv/%.installed
.venv/%.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt torch
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[$*]"
	touch $@
