"""Portable outputs must serve in a second engine wherever their inputs do."""

import importlib
import sys
from collections import Counter

import numpy as np
import pytest
from oracle import CORPUS, mismatch

# OpenVINO falls back to a stub without this module, so the tests report no usage to anyone.
sys.modules["openvino_telemetry"] = None
openvino = importlib.import_module("openvino")

# Left alone, OpenVINO computes in bfloat16 on processors that have it.
EXACT = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}


def run_in_openvino(model, feeds):
    compiled = openvino.Core().compile_model(model, "CPU", EXACT)
    names = {name for port in compiled.inputs for name in port.names}
    return [
        compiled({name: value for name, value in feed.items() if name in names}).to_tuple()
        for feed in feeds
    ]


# OpenVINO does not load local functions.
@pytest.mark.parametrize("name", sorted(CORPUS.keys() - {"local_functions"}))
def test_portable_output_gives_the_same_results(optimize, name):
    case = CORPUS[name]
    expected = run_in_openvino(case.model, case.feeds())
    output = optimize(case.model, "--target", "onnx", "--no-verify").model

    for wanted, actual in zip(expected, run_in_openvino(output, case.feeds()), strict=True):
        for want, got in zip(wanted, actual, strict=True):
            assert mismatch(want, got, case.facts.get("tolerance")) is None


def kernels(model):
    compiled = openvino.Core().compile_model(model, "CPU", EXACT).get_runtime_model()
    return Counter(node.get_rt_info()["layerType"].astype(str) for node in compiled.get_ops())


@pytest.mark.parametrize(
    "name",
    [
        "llama_attention_dynamo",
        "llama_attention_torchscript",
        "vae_attention_baddbmm",
        "vae_decoder",
    ],
)
def test_openvino_keeps_its_own_fusions(optimize, name):
    result = optimize(CORPUS[name].model, "--target", "onnx", "--no-verify")
    before, after = kernels(CORPUS[name].model), kernels(result.model)

    assert after["RoPE"] >= before["RoPE"]
    # A Softmax that runs by itself is attention that was not fused.
    assert after["Softmax"] <= before["Softmax"]


def test_int8_convolutions_run_as_integer_kernels(optimize, tmp_path):
    case = CORPUS["resnet_batchnorm"]
    samples = [word for path in sorted(case.folder.glob("feeds_*")) for word in ("--inputs", path)]
    result = optimize(case.model, "--target=onnx", "--precision=int8", *samples)
    compiled = openvino.Core().compile_model(result.model, "CPU", EXACT).get_runtime_model()
    kinds = [node.get_rt_info() for node in compiled.get_ops()]
    precisions = Counter(
        kind["runtimePrecision"].astype(str)
        for kind in kinds
        if kind["layerType"].astype(str) == "Convolution"
    )
    assert precisions["u8"] > 3 * precisions["f32"]
    ((want,),), ((got,),) = (
        run_in_openvino(m, case.feeds()[:1]) for m in (case.model, result.model)
    )
    assert np.linalg.norm(got - want) < 0.1 * np.linalg.norm(want)


@pytest.mark.parametrize(("precision", "budget"), [("float16", 0.01), ("int8", 0.1), ("int4", 0.2)])
def test_a_rounded_transformer_keeps_its_budget(optimize, precision, budget):
    case = CORPUS["distilbert"]
    output = optimize(case.model, "--target=onnx", "--precision", precision).model
    (want, *_), (got, *_) = (run_in_openvino(m, case.feeds()[:1])[0] for m in (case.model, output))
    assert np.linalg.norm(got - want) < budget * np.linalg.norm(want)
