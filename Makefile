# Each target installs what is missing and builds first. See docs/development.md.

PYTHON ?= python3
export PYTHON
VENV := PATH="$(CURDIR)/.venv/bin:$$PATH" .venv/bin/python

.PHONY: torch build build-dev packages demo test sanitize lint bench gpu-kit wheel clean
.NOTPARALLEL:

build: packages
	@$(PYTHON) tools/dev/prepare.py

build-dev: packages
	@$(PYTHON) tools/dev/prepare.py --dev

# A CPU build for the tests of gpuc.torch_op. PyPI has only the one that needs 3 GB of CUDA.
torch: build
	@test -x build/torch/bin/python || micromamba create --yes --quiet --prefix $(CURDIR)/build/torch \
	  --channel conda-forge 'pytorch=2.13=cpu_generic*' ml_dtypes pytest \
	  python=$$(.venv/bin/python -c 'import sys; print("%d.%d" % sys.version_info[:2])')

packages:
	@tools/dev/install-packages.sh

demo: build
	@$(VENV) tools/dev/demo.py

test: build-dev
	@$(VENV) tools/dev/run_tests.py

sanitize: build-dev
	@tools/dev/install-packages.sh libclang-rt-22-dev
	@$(VENV) tools/dev/sanitize.py $(ARGS)

lint: build-dev
	@$(VENV) tools/dev/lint.py $(ARGS)

bench: build-dev
	@$(VENV) -m tools.bench $(ARGS)

gpu-kit: build
	@$(VENV) tools/dev/gpu_kit.py $(ARGS)

wheel: build
	@$(VENV) tools/dev/make_wheel.py $(ARGS)

clean:
	rm -rf build build-* dist python/gpuc/*.so
