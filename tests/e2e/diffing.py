"""What `onnx-opt diff` must show of one module as the two PyTorch exporters write it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

PAIRS = {"llama_attention": 1, "bert": 2}  # and how many attention blocks each has


def diff_report(cli: Callable[..., Any], a: Path, b: Path, folder: Path, status: int | None) -> Any:
    result = cli("diff", a, b, "--report", folder / "diff.json", "--threads", 1, status=status)
    report = json.loads((folder / "diff.json").read_text())
    assert result.returncode == (0 if report["equivalent"] else 1)
    return report


def check_exporter_pair(cli: Callable[..., Any], pair: Path, folder: Path) -> None:
    report = diff_report(cli, pair / "torchscript.onnx", pair / "dynamo.onnx", folder, status=0)
    assert report["equivalent"]
    assert report["first_divergence"] is None

    lines = report["lines"]
    assert all(line["mark"] != "!" for line in lines)
    shared = [line for line in lines if line["a"] and line["a"]["op"] in ("MatMul", "Softmax")]
    assert all(line["mark"] in "=~" for line in shared), "projections, scores and probabilities"
    assert sum(line["b"]["op"] == "Softmax" for line in shared) == PAIRS[pair.name]
    extra = [line["b"] for line in lines if line["mark"] == "+" and line["b"]["op"] == "Reshape"]
    assert len(extra) >= 8
    if pair.name == "llama_attention":  # where they stand around each product
        assert sum(result["type"] == "float32" for result in extra) >= 8
