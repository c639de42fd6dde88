# Each target installs what is missing and builds first. See docs/development.md.

PYTHON ?= python3
export PYTHON
VENV := PATH="$(CURDIR)/.venv/bin:$$PATH" .venv/bin/python

.PHONY: build build-dev packages demo test lint bench gpu-kit clean
.NOTPARALLEL:

build: packages
	@$(PYTHON) tools/dev/prepare.py

build-dev: packages
	@$(PYTHON) tools/dev/prepare.py --dev

packages:
	@tools/dev/install-packages.sh

demo: build
	@$(VENV) tools/dev/demo.py

test: build-dev
	@$(VENV) tools/dev/run_tests.py

lint: build-dev
	@$(VENV) tools/dev/lint.py $(ARGS)

bench: build-dev
	@$(VENV) -m tools.bench $(ARGS)

gpu-kit: build
	@$(VENV) tools/dev/gpu_kit.py $(ARGS)

clean:
	rm -rf build python/gpuc/*.so
