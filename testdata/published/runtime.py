"""A model file, where it came from, and running it as written in ONNX Runtime."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime as ort

Feeds = dict[str, np.ndarray]


@dataclass(frozen=True)
class Model:
    path: Path
    source: str
    exporter: str = "torchscript"

    @cached_property
    def session(self) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        return ort.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])

    def declared(self, feeds: Feeds) -> Feeds:
        """Those of `feeds` that the model has an input for."""
        return {value.name: feeds[value.name] for value in self.session.get_inputs()}

    def run(self, feeds: Feeds) -> Feeds:
        names = [value.name for value in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, self.declared(feeds)), strict=True))
