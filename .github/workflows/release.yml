# Builds and tests every package of a tag, and keeps them as artifacts. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: x86-64, targets: test test-packages, apt: qemu-user time }
          - { name: sdist, targets: test-pip, apt: python3-venv }
          - { name: arm-and-windows, targets: test-ports, apt: qemu-user libc6-arm64-cross wine wine64 }
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag names the version
        if: github.ref_type == 'tag'
        run: grep --fixed-strings "project(onnx-opt VERSION ${GITHUB_REF_NAME#v} " CMakeLists.txt
      - uses: mamba-org/setup-micromamba@v2
      - name: Install system packages
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends zsh fish groff-base ${{ matrix.apt }}
      - name: Allow the user namespaces in which tests mount small disks
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Build and test
        run: make ${{ matrix.targets }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist/
          if-no-files-found: error

  macos:
    runs-on: macos-15
    env:
      MACOSX_DEPLOYMENT_TARGET: "14.0"
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Build the wheel and the archive, with no library of Homebrew's
        run: |
          pip wheel . --no-deps --wheel-dir dist -Cbuild-dir=build-macos \
            -Ccmake.define.ONNX_OPT_BUILD_TESTS=ON -Cbuild.targets=all \
            -Ccmake.define.CMAKE_IGNORE_PREFIX_PATH=/opt/homebrew \
            -Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON
          version=$(build-macos/onnx-opt --version | cut -d ' ' -f 2)
          tree=onnx-opt-$version-macos-arm64
          cmake --install build-macos --strip --prefix "$tree"
          tar -czf "dist/$tree.tar.gz" "$tree"
      - name: Test
        run: |
          ctest --test-dir build-macos --output-on-failure
          pip install dist/*.whl onnxruntime
          onnx-opt testdata/corpus/gpt2_past/model.onnx "$RUNNER_TEMP/model.onnx" \
            --require verified --runtime onnxruntime
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: dist/
          if-no-files-found: error
