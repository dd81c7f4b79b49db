"""The case registry, the two exporters, and the checks a case passes when it is written."""

from __future__ import annotations

import io
import json
import math
import re
import shutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
import onnxruntime
import torch
from google.protobuf.message import Message
from inputs import Dims, Feed, Input, Plan, draw
from torch import Tensor, nn

Toolchain = Literal["torch1", "hf4", "hf5"]
Exporter = Literal["torchscript", "dynamo", "none"]
Reference = Callable[[Feed], list[np.ndarray]]

QUERY_OR_KEY = re.compile(r"(^|[._])(q|k|query|key|qkv|c_attn|in_proj)([._]|$)")
MACHINE_PATH = re.compile(rb"/(tmp|home|usr|opt|root|var|work|Users)/|site-packages")


@dataclass
class Built:
    """A model, its feeds, and the original it must agree with (relative to the largest output)."""

    model: onnx.ModelProto
    feeds: list[Feed]
    exporter: Exporter
    reference: Reference
    tolerance: float = 1e-4
    external_data: bool = False


@dataclass(frozen=True)
class Case:
    name: str
    toolchain: Toolchain
    attention: int
    source: str
    build: Callable[[], Built]
    full: bool


CASES: dict[str, Case] = {}


def case(
    toolchain: Toolchain, *, attention: int, full: bool = False
) -> Callable[[Callable[[], Built]], Callable[[], Built]]:
    """Register a builder: its name is the case's name and its docstring the case's source."""

    def register(build: Callable[[], Built]) -> Callable[[], Built]:
        CASES[build.__name__] = Case(
            build.__name__, toolchain, attention, build.__doc__ or "", build, full
        )
        return build

    return register


def installed_toolchain() -> Toolchain:
    if torch.__version__.startswith("1."):
        return "torch1"
    return "hf4" if version("transformers").startswith("4.") else "hf5"


def randomise(model: nn.Module, qk_gain: float = 1.5) -> nn.Module:
    """Redraw every parameter and norm statistic so that none is neutral and attention is peaked."""
    with torch.no_grad():
        for prefix, layer in model.named_modules():
            kind = type(layer).__name__
            for name, value in layer.named_parameters(recurse=False):
                if name.endswith("bias"):
                    value.normal_(0.0, 0.2)
                elif "Norm" in kind or value.dim() == 1 or name == "layer_scale":
                    value.uniform_(0.6, 1.4)
                elif "Embedding" in kind or "weight" not in name:
                    value.normal_(0.0, 0.7)
                else:
                    fan_in = value.shape[0] if kind == "Conv1D" else value[0].numel()
                    gain = qk_gain if QUERY_OR_KEY.search(f"{prefix}.{name}") else 1.0
                    value.normal_(0.0, gain / math.sqrt(fan_in))
            if getattr(layer, "running_mean", None) is not None:
                layer.running_mean.normal_(0.0, 0.3)
                layer.running_var.uniform_(0.6, 1.6)
    return model.eval()


class Call(nn.Module):
    """Gives a model a flat, positional signature."""

    def __init__(self, model: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *args: Tensor) -> Any:
        return self.call(self.model, *args)


@dataclass
class Subject:
    """A PyTorch module with everything needed to export it and feed it."""

    module: nn.Module
    inputs: Sequence[Input]
    outputs: Mapping[str, Dims]
    plan: Plan

    @classmethod
    def by_keyword(
        cls, model: nn.Module, inputs: Sequence[Input], outputs: Mapping[str, Dims], plan: Plan
    ) -> Subject:
        """For models that take their inputs by name and return an object holding the named outputs."""

        def call(inner: nn.Module, *args: Tensor) -> tuple[Tensor, ...]:
            result = inner(**{item.name: arg for item, arg in zip(inputs, args, strict=True)})
            return tuple(getattr(result, name) for name in outputs)

        return cls(Call(model, call), inputs, outputs, plan)

    def example(self) -> tuple[Tensor, ...]:
        return tuple(map(torch.from_numpy, draw(self.inputs, self.plan.trace, seed=100).values()))

    def run(self, feed: Feed) -> list[np.ndarray]:
        with torch.no_grad():
            result = self.module(*map(torch.from_numpy, feed.values()))
        return [value.numpy() for value in ([result] if isinstance(result, Tensor) else result)]

    def torchscript(self, opset: int, **options: Any) -> Built:
        """Export with the TorchScript exporter; `options` go to `torch.onnx.export`."""
        axes = {item.name: item.dynamic_axes for item in self.inputs}
        for name, dims in self.outputs.items():
            axes[name] = {index: dim for index, dim in enumerate(dims) if isinstance(dim, str)}
        if installed_toolchain() != "torch1":
            options["dynamo"] = False
        stream = io.BytesIO()
        torch.onnx.export(
            self.module.eval(),
            self.example(),
            stream,
            input_names=[item.name for item in self.inputs],
            output_names=list(self.outputs),
            dynamic_axes=axes,
            opset_version=opset,
            **options,
        )
        return self._built(onnx.load_from_string(stream.getvalue()), "torchscript")

    def dynamo(self, opset: int, *, optimize: bool = False, core_aten: bool = False) -> Built:
        """Export with the dynamo exporter; `core_aten` first lowers matmul and linear to view, bmm and mm."""
        module, args = self.module.eval(), self.example()
        named: Any = tuple(item.dynamic_axes for item in self.inputs)
        exported: Any = module
        if core_aten:
            unnamed = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in named)
            exported = torch.export.export(
                module, args, dynamic_shapes=unnamed
            ).run_decompositions()
        program = torch.onnx.export(
            exported,
            args,
            input_names=[item.name for item in self.inputs],
            output_names=list(self.outputs),
            dynamic_shapes=(named,) if isinstance(module, Call) else named,
            opset_version=opset,
            dynamo=True,
            optimize=optimize,
            verbose=False,
        )
        return self._built(program.model_proto, "dynamo")

    def _built(self, model: onnx.ModelProto, exporter: Exporter) -> Built:
        feeds = [draw(self.inputs, at, seed) for seed, at in enumerate(self.plan.feeds)]
        return Built(model, feeds, exporter, self.run)


def strip_metadata(message: Message) -> None:
    """Drop doc strings and metadata, which hold stack traces, at every depth."""
    for name in ("doc_string", "metadata_props"):
        if name in message.DESCRIPTOR.fields_by_name:
            message.ClearField(name)
    if isinstance(message, onnx.TensorProto):
        return
    for descriptor, value in message.ListFields():
        if descriptor.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                strip_metadata(child)


def check(path: Path, built: Built) -> float:
    """Validate a saved model, run it unoptimised, and return its worst error against the original."""
    onnx.checker.check_model(str(path))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    runtime = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    worst = 0.0
    for feed in built.feeds:
        for actual, expected in zip(runtime.run(None, feed), built.reference(feed), strict=True):
            if actual.shape != expected.shape:
                raise ValueError(f"output shape {actual.shape}, expected {expected.shape}")
            if not (np.isfinite(actual).all() and np.isfinite(expected).all()):
                raise ValueError("output is not finite")
            error = np.abs(actual.astype(np.float64) - expected).max() / np.abs(expected).max()
            worst = max(worst, float(error))
    if worst > built.tolerance:
        raise ValueError(f"error {worst:.2g} against the original exceeds {built.tolerance:g}")
    return worst


def write(item: Case, root: Path) -> str:
    """Build, save and check one case under `root`; return a one-line summary."""
    torch.manual_seed(zlib.crc32(item.name.encode()))
    built = item.build()
    model = built.model
    strip_metadata(model)
    if MACHINE_PATH.search(model.SerializeToString()):
        raise ValueError("the model contains a file system path")

    folder = root / item.name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    path = folder / "model.onnx"
    onnx.save(
        model, str(path), save_as_external_data=built.external_data, location="model.onnx.data"
    )
    try:
        error = check(path, built)
    except Exception:
        shutil.rmtree(folder)
        raise
    for index, feed in enumerate(built.feeds):
        np.savez(folder / f"feeds_{index}.npz", **feed)
    description = {
        "source": item.source,
        "exporter": built.exporter,
        "opset": next(entry.version for entry in model.opset_import if entry.domain == ""),
        "attention": item.attention,
    }
    (folder / "case.json").write_text(json.dumps(description, indent=2) + "\n")
    return f"{len(model.graph.node)} nodes, {path.stat().st_size // 1000} KB, error {error:.1e}"
