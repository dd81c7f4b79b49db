# The usual jobs, run in a conda environment that the first of them creates. `make help` lists them.

# Set these on the command line. An environment that you name is used as it is, and never changed.
ENV := .env
PYTORCH_ENV := .env-pytorch
PREFIX := $(HOME)/.local
MODEL := testdata/corpus/gpt2_past/model.onnx
PRESET := asan
FILES :=
PORTS := linux-aarch64 windows-x86_64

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
# With relative paths the build trees share their objects, so the wheel compiles nothing again.
export CCACHE_BASEDIR := $(CURDIR)
export PYTHONNOUSERSITE := 1
export WINEDEBUG := -all

# Set in the environment, it would serve CMake's probe of the compiler too, and ccache would answer
# that with the folders of another clone.
CACHED := CMAKE_CXX_COMPILER_LAUNCHER=ccache
CONFIGURE := cmake -D$(CACHED) -DCMAKE_LINKER_TYPE=MOLD --log-level=WARNING --preset
VERSION := $(shell sed -n 's/^project.onnx-opt VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)
ARCH := $(shell uname -m)
TARBALL := onnx-opt-$(VERSION)-linux-$(ARCH)

WHEEL_TAG.linux-aarch64 := manylinux_2_28_aarch64
WHEEL_TAG.windows-x86_64 := win_amd64
PACK.linux-aarch64 = tar --owner=0 --group=0 -czf $(CURDIR)/dist/$(1).tar.gz $(1)
PACK.windows-x86_64 = cmake -E tar cf $(CURDIR)/dist/$(1).zip --format=zip $(1)

.PHONY: program demo test test-packages test-pytorch test-published test-sanitized test-ports \
	check-macos test-pip install dist wheel sdist ports bench docs lint tidy format clean help env env-pytorch configure everything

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

test-ports: ports .env-pythons/ready ## Test the builds for Arm under QEMU, and for Windows under Wine
	for port in $(PORTS); do cmake --build build-$$port; ctest --test-dir build-$$port --output-on-failure --parallel; done
	pytest -n auto tests/ports $(PORTS:%=--port=%)

check-macos: export PATH := $(CURDIR)/.env-zig/ziglang:$(PATH)
check-macos: .env-zig/ready ## Compile the program and the unit tests for macOS, without running them
	cmake -B build-macos -G Ninja --toolchain cmake/ports/macos-arm64.cmake --log-level=WARNING
	cmake --build build-macos

test-pip: sdist ## Install the last commit and the sdist with pip and the system's compiler alone
	pytest tests/pip

test-published: program env-pytorch ## Download MiniLM and GPT-2 (0.7 GB), and test on real text
	"$(PYTORCH_ENV)/bin/python" -m pytest tests/pytorch -m published

# After a few exceptions, AddressSanitizer's stand-in for the stack slows every call many times over.
test-sanitized: export ASAN_OPTIONS := detect_stack_use_after_return=0
test-sanitized: env ## Run the unit tests under PRESET=asan (with UBSan) or PRESET=tsan
	$(CONFIGURE) $(PRESET)
	cmake --build --preset $(PRESET)
	ctest --preset $(PRESET) --parallel

install: configure ## Install a relocatable tree in PREFIX (default ~/.local)
	cmake --build build --target onnx-opt onnx_opt shell_files
	cmake --install build --strip --prefix "$(PREFIX:~/%=$(HOME)/%)" >/dev/null

dist: ## Pack that tree as a tarball in dist/
	rm -rf build/$(TARBALL) dist/onnx-opt-*-linux-$(ARCH).tar.gz
	$(MAKE) install PREFIX="$(CURDIR)/build/$(TARBALL)"
	mkdir -p dist
	tar -C build --owner=0 --group=0 -czf dist/$(TARBALL).tar.gz $(TARBALL)

# The libonnx of the environment needs a newer libstdc++ than manylinux_2_28 allows, so the wheel
# gets its libraries from their sources, and holds libstdc++ too.
wheel: env ## Build a self-contained manylinux_2_28 wheel in dist/
	rm -rf build-wheel/unrepaired dist/onnx_opt-*linux*_$(ARCH).whl
	pip wheel . --quiet --no-deps --no-build-isolation --wheel-dir build-wheel/unrepaired \
		-Ccmake.define.$(CACHED) -Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_{Protobuf,PkgConfig}=ON \
		-Ccmake.define.CMAKE_EXE_LINKER_FLAGS='-static-libstdc++ -static-libgcc'
	auditwheel repair --plat manylinux_2_28_$(ARCH) --only-plat --wheel-dir dist \
		build-wheel/unrepaired/*.whl 2>&1 | tail -n 1

sdist: env ## Pack the source for pip in dist/
	rm -f dist/onnx_opt-*.tar.gz
	python -c 'from scikit_build_core.build import build_sdist; build_sdist("dist")'

ports: $(PORTS:%=port-%) ## Cross-compile an archive and a wheel for each of PORTS into dist/

port-%: export PATH := $(CURDIR)/.env-zig/ziglang:$(PATH)
port-%: .env-zig/ready
	rm -rf {build-$*,dist}/onnx-opt-*-$** dist/onnx_opt-*-$(WHEEL_TAG.$*).whl
	pip wheel . --quiet --no-deps --no-build-isolation --wheel-dir dist -Cbuild-dir=build-$* \
		-Ccmake.toolchain-file=cmake/ports/$*.cmake -Ccmake.define.ONNX_OPT_BUILD_TESTS=ON \
		-Cinstall.strip=false -Cwheel.tags=py3-none-$(WHEEL_TAG.$*)
	cmake --install build-$* --prefix build-$*/onnx-opt-$(VERSION)-$* >/dev/null
	cd build-$* && $(call PACK.$*,onnx-opt-$(VERSION)-$*)

bench: program ## Measure everything in docs/benchmarks.md
	bench/run

docs: program ## Write the pages that come from the code
	python tools/write_docs.py build/onnx-opt

lint: env ## Check formatting, Python types, scripts and workflows, in all files or FILES
	tools/lint $(FILES)

tidy: configure .env-zig/ready ## Run clang-tidy on all C++ files, or on FILES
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

.env-zig/ready: | env
	pip install --quiet --no-deps --upgrade --target .env-zig ziglang==0.16.0
	@touch $@

.env-pythons/ready: tools/create-foreign-pythons | env
	tools/create-foreign-pythons .env-pythons
	@touch $@
