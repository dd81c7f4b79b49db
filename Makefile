# The usual jobs, run in a conda environment that the first of them creates. `make help` lists them.

# Set these on the command line. An environment that you name is used as it is, and never changed.
ENV := .env
PYTORCH_ENV := .env-pytorch
PREFIX := $(HOME)/.local
MODEL := testdata/corpus/gpt2_past/model.onnx
PRESET := asan
FILES :=

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
MAKEFLAGS += --no-print-directory
.NOTPARALLEL:

ENV_DIR := $(if $(filter /%,$(firstword $(ENV))),,$(CURDIR)/)$(ENV)
ENV_READY := $(if $(filter file,$(origin ENV)),.env/ready)
PYTORCH_READY := $(if $(filter file,$(origin PYTORCH_ENV)),.env-pytorch/ready)

export PATH := $(ENV_DIR)/bin:$(PATH)
export CXX := $(ENV_DIR)/bin/g++
export CMAKE_PREFIX_PATH := $(ENV_DIR)
export CMAKE_CXX_COMPILER_LAUNCHER := ccache
# With relative paths the build trees share their objects, so the wheel compiles nothing again.
export CCACHE_BASEDIR := $(CURDIR)
export PYTHONNOUSERSITE := 1

CONFIGURE := cmake -DCMAKE_LINKER_TYPE=MOLD --log-level=WARNING --preset
VERSION := $(shell sed -n 's/^project.onnx-opt VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)
TARBALL := onnx-opt-$(VERSION)-linux-$(shell uname -m)

.PHONY: program demo test test-packages test-pytorch test-published test-sanitized install dist \
	wheel bench docs lint tidy format clean help env env-pytorch configure everything

program: configure ## Build build/onnx-opt
	@cmake --build build --target onnx-opt

demo: program ## Optimize a bundled GPT-2 graph, or MODEL=path, into build/demo
	@mkdir -p build/demo
	build/onnx-opt "$(MODEL:~/%=$(HOME)/%)" -o build/demo/model.onnx --report build/demo/report.html

test: everything .env-old-runtime/ready ## Run the unit tests, and the end-to-end tests against ONNX Runtime
	ctest --preset release --parallel
	pytest -n auto tests/e2e

test-packages: dist wheel ## Test the tarball, the CMake package and the wheel
	pytest tests/packages

test-pytorch: program wheel env-pytorch ## Test the wheel, the CI example and diff beside PyTorch
	"$(PYTORCH_ENV)/bin/python" -m pytest tests/pytorch -m 'not published'

test-published: program env-pytorch ## Download MiniLM and GPT-2 (0.7 GB), and test on real text
	"$(PYTORCH_ENV)/bin/python" -m pytest tests/pytorch -m published

# After a few exceptions, AddressSanitizer's stand-in for the stack slows every call many times over.
test-sanitized: export ASAN_OPTIONS := detect_stack_use_after_return=0
test-sanitized: env ## Run the unit tests under PRESET=asan (with UBSan) or PRESET=tsan
	$(CONFIGURE) $(PRESET)
	cmake --build --preset $(PRESET)
	ctest --preset $(PRESET) --parallel

install: configure ## Install a relocatable tree in PREFIX (default ~/.local)
	cmake --build build --target onnx-opt onnx_opt
	cmake --install build --strip --prefix "$(PREFIX:~/%=$(HOME)/%)" >/dev/null

dist: ## Pack that tree as a tarball in dist/
	rm -rf build/$(TARBALL)
	$(MAKE) install PREFIX="$(CURDIR)/build/$(TARBALL)"
	mkdir -p dist
	tar -C build --owner=0 --group=0 -czf dist/$(TARBALL).tar.gz $(TARBALL)

wheel: env ## Build a self-contained manylinux wheel in dist/
	rm -rf build-wheel/unrepaired dist/onnx_opt-*.whl
	pip wheel . --quiet --no-deps --no-build-isolation --wheel-dir build-wheel/unrepaired
	auditwheel repair --wheel-dir dist build-wheel/unrepaired/*.whl 2>&1 | tail -n 1

bench: program ## Measure everything in docs/benchmarks.md
	bench/run

docs: program ## Write the pages that come from the code
	python tools/write_docs.py build/onnx-opt

lint: env ## Check formatting, Python types, scripts and workflows, in all files or FILES
	tools/lint $(FILES)

tidy: configure ## Run clang-tidy on all C++ files, or on FILES
	tools/tidy $(FILES)

format: env ## Format all files, or FILES
	tools/lint --fix $(FILES)

clean: ## Remove what was built, and keep the environments
	rm -rf build build-* dist

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' Makefile | expand -t 18

everything: configure
	@cmake --build build

configure: env
	@$(CONFIGURE) release >/dev/null

env: $(ENV_READY)
env-pytorch: $(PYTORCH_READY)

.env/ready: environment.yml
	@tools/create-env $< .env

.env-pytorch/ready: environment-pytorch.yml
	@tools/create-env $< .env-pytorch

# The tests hold a sample of outputs to an old ONNX Runtime too, which runs on the main NumPy.
.env-old-runtime/ready: | env
	pip install --quiet --no-deps --upgrade --target .env-old-runtime onnxruntime==1.20.1
	@touch $@
