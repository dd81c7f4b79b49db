"""Optimize, compare and time ONNX models. Each call runs the bundled onnx-opt program."""

from onnx_opt._errors import CheckFailedError, OnnxOptError, OnnxOptWarning
from onnx_opt._operations import Optimized, bench, diff, optimize
from onnx_opt._simplify import simplify
from onnx_opt._slim import slim

__all__ = [
    "CheckFailedError",
    "OnnxOptError",
    "OnnxOptWarning",
    "Optimized",
    "bench",
    "diff",
    "optimize",
    "simplify",
    "slim",
]
