# Everything needed to build and test onnx-opt. `make` creates this environment in .env.
name: onnx-opt
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - gxx=15
  - cmake>=3.28
  - ninja
  - mold
  - ccache=4
  - pkg-config
  # Libraries
  - libonnx=1.22
  - libprotobuf
  - eigen=5
  - cli11=2.7
  - fmt
  - nlohmann_json=3.12
  - libzip=1
  - xxhash=0.8
  # Tests
  - catch2=3
  - python=3.11
  - pip
  # Linters
  - clang-format=22
  - clang-tools=22
  - ruff=0.16
  - mypy=2
  # The makers' wheels carry their own protobuf, so the oracle is independent of the libonnx we link.
  - pip:
      - numpy==2.*
      - onnx==1.22.*
      - onnxruntime==1.26.*
      - pytest==9.*
