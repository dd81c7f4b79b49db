# For the tests in tests/pytorch. `make test-pytorch` creates this environment in .env-pytorch.
name: onnx-opt-pytorch
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu*
  - transformers=4.52.3
  - onnx=1.21
  - onnxscript=0.5.6
  - onnxruntime=1.24.2=*cpu
  - pytest=9
  - pyyaml
  - pip
  - pip:
      - optimum==2.1.0
      - optimum-onnx==0.1.0
