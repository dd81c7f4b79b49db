# Everything needed to build, test and package onnx-opt. `make` creates this environment in .env.
name: onnx-opt
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - gxx=15.3
  # The oldest glibc that the program runs on. On Arm this package lies idle, and
  # CONDA_OVERRIDE_GLIBC in tools/create-env selects the same version.
  - sysroot_linux-64=2.28
  - cmake=4
  - ninja=1
  - mold=2
  - ccache=4
  - pkg-config
  # Libraries. libonnx decides the version of libprotobuf.
  - libonnx=1.22
  - libprotobuf
  - eigen=5.0
  - cli11=2.7
  - fmt=12.2
  - nlohmann_json=3.12
  - libzip=1
  - xxhash=0.8
  # Tests
  - catch2=3.16
  - python=3.11
  - pip
  # Linters. clang-tidy needs the headers in clang-22.
  - clang-22
  - clang-format=22.1
  - clang-tools=22.1
  - ruff=0.16
  - mypy=2.3
  - actionlint=1.7
  - shellcheck=0.11
  - pip:
      # The makers' wheels carry their own protobuf, so the oracles are independent of our libonnx.
      - numpy==2.*
      - onnx==1.22.*
      - onnxruntime==1.26.*
      - openvino==2026.*
      - pytest==9.*
      - pytest-xdist==3.*
      # Packaging
      - scikit-build-core==1.*
      - auditwheel==6.*
      - patchelf==0.19.*
