# Each target sets up what it needs; the machine needs only Python and pip.
RUN = .venv/bin

.PHONY: demo test lint bench

demo: .venv/installed
	$(RUN)/pathflow-bayes demo -o demo

test: .venv/installed
	$(RUN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed
	$(RUN)/ruff check .
	$(RUN)/ruff format --check .
	$(RUN)/mypy

bench: .venv/installed
	sh .ci/install --inexact --group bench
	$(RUN)/python -m tests.benchmarks $(ONLY)

.venv/installed: pyproject.toml uv.lock
	sh .ci/install
	touch $@
