# Copy this to .github/workflows/ in the repository that holds export.py, and set the repository
# variable ONNX_OPT_WHEEL to the URL of a wheel that `make wheel` built.
name: Export the model
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  export:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        env:
          ONNX_OPT_WHEEL: ${{ vars.ONNX_OPT_WHEEL }}
        run: pip install torch onnxscript "$ONNX_OPT_WHEEL"
      - name: Export
        run: python export.py exported.onnx
      - name: Optimize
        run: |
          onnx-opt exported.onnx -o model.onnx --explain \
            --require verified --require attention \
            --report report.md --report report.html
      # The reports are written even when a requirement fails, which is when they matter most.
      - name: Summarize
        if: ${{ !cancelled() && hashFiles('report.md') != '' }}
        run: cat report.md >> "$GITHUB_STEP_SUMMARY"
      - name: Publish the report
        if: ${{ !cancelled() && hashFiles('report.html') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: report.html
      - name: Publish the model
        uses: actions/upload-artifact@v4
        with:
          name: model
          path: model.onnx
