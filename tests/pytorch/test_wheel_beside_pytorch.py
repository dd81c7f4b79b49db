"""The wheel in dist/, where export scripts use it. Run by `make test-pytorch`."""

import os
import platform
import shutil
import subprocess
import sys

import pytest
import yaml
from oracle import CORPUS, ROOT, count_fused_attention

EXAMPLE = ROOT / "examples/pytorch-ci"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Variables under which this Python, which has PyTorch, also has the wheel."""
    folder = tmp_path_factory.mktemp("site")
    (wheel,) = (ROOT / "dist").glob(f"onnx_opt-*linux*_{platform.machine()}.whl")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--target"]
    subprocess.run([*install, folder, wheel], check=True)
    path = [str(folder / "bin"), os.path.dirname(sys.executable), os.defpath]
    return {**os.environ, "PYTHONPATH": str(folder), "PATH": os.pathsep.join(path)}


def test_the_workflow_publishes_a_fused_model_and_its_reports(environment, tmp_path):
    shutil.copy(EXAMPLE / "export.py", tmp_path)
    summary = tmp_path / "summary.md"
    steps = yaml.safe_load((EXAMPLE / "workflow.yml").read_text())["jobs"]["export"]["steps"]

    for step in steps:
        if "run" in step and step["name"] != "Install":
            variables = environment | {"GITHUB_STEP_SUMMARY": str(summary)}
            subprocess.run(["bash", "-ec", step["run"]], cwd=tmp_path, env=variables, check=True)
        elif "upload-artifact" in step.get("uses", ""):
            assert (tmp_path / step["with"]["path"]).stat().st_size > 0

    assert count_fused_attention(tmp_path / "model.onnx") == 2
    assert "attention" in summary.read_text()


@pytest.mark.parametrize(
    "modules", ["onnx_opt, onnx, onnxruntime, torch", "torch, onnxruntime, onnx, onnx_opt"]
)
def test_imports_in_either_order(environment, modules):
    script = f"""
import {modules}
model, report = onnx_opt.optimize(onnx.load({str(CORPUS["distilbert"].model)!r}))
assert report["verification"]["status"] == "passed"
onnxruntime.InferenceSession(model.SerializeToString())
assert torch.ones(2).sum() == 2
"""
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
