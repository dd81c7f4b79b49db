"""Run another optimizer as its documentation suggests: run_peer.py NAME IN.onnx OUT.onnx"""

import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType

# Imports are local so that each tool is timed with only its own start-up cost.


def onnxsim(source: str, target: str) -> None:
    import onnx
    from onnxsim import simplify

    onnx.save(simplify(source)[0], target)


def onnxslim(source: str, target: str) -> None:
    from onnxslim import slim

    slim(source, target)


def onnxscript(source: str, target: str, *, fuse: bool) -> None:
    import onnx_ir
    from onnxscript import optimizer

    model = optimizer.optimize(onnx_ir.load(source))
    if fuse:
        from onnxscript.rewriter.ort_fusions import optimize_for_ort

        model, _ = optimize_for_ort(model)
    onnx_ir.save(model, target)


def ort_offline(source: str, target: str) -> None:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = target
    ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def ort_transformers(source: str, target: str, *, model_type: str) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    # It imports PyTorch only to tell one kind of GPU from another.
    sys.modules["torch"] = torch = ModuleType("torch")
    vars(torch)["version"] = None
    optimize_model(source, model_type=model_type).save_model_to_file(target)


PEERS: dict[str, Callable[[str, str], None]] = {
    "onnxsim": onnxsim,
    "onnxslim": onnxslim,
    "onnxscript": partial(onnxscript, fuse=False),
    "onnxscript-ort": partial(onnxscript, fuse=True),
    "ort-offline": ort_offline,
    **{
        f"ort-{kind}": partial(ort_transformers, model_type=kind)
        for kind in ("bert", "gpt2", "vae", "unet", "clip", "bart", "t5")
    },
}
STANDARD_ONLY = ("onnxsim", "onnxslim", "onnxscript")

if __name__ == "__main__":
    peer, source_path, target_path = sys.argv[1:]
    PEERS[peer](source_path, target_path)
