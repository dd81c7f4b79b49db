"""Export one module with both of PyTorch's exporters, so that the two files share their weights.

Usage: PYTHONPATH=testdata/corpus/make python testdata/pairs/export_pairs.py FOLDER
"""

import sys
from pathlib import Path

import onnx
import torch
from decoders import llama_attention
from encoders import bert
from harness import strip_metadata
from hf import TINY


def export_pairs(root: Path) -> None:
    torch.manual_seed(0)
    subjects = {
        "llama_attention": llama_attention(32, 4, "batch", "seq"),
        "bert": bert(**TINY | {"hidden_size": 32, "intermediate_size": 48}),
    }
    for name, subject in subjects.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        lowered = name == "llama_attention"
        for built in subject.torchscript(17), subject.dynamo(18, core_aten=lowered):
            strip_metadata(built.model)
            onnx.save(built.model, root / name / f"{built.exporter}.onnx")


if __name__ == "__main__":
    export_pairs(Path(sys.argv[1]))
