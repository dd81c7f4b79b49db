"""`onnx-opt diff` on real exports. ONNX_OPT_MUTANTS=N changes N operators in each corpus model."""

import os
import random

import onnx
import pytest
from diffing import PAIRS, check_exporter_pair, diff_report
from onnx import TensorProto, helper
from oracle import CORPUS, ROOT, WrongRewriteError, check_results, open_session

MUTANTS = int(os.environ.get("ONNX_OPT_MUTANTS", "3"))
SIBLINGS = {
    "Add": "Sub", "Sub": "Add", "Mul": "Add", "Div": "Mul", "Pow": "Mul", "And": "Or",
    "Softmax": "LogSoftmax", "Erf": "Tanh", "Tanh": "Sigmoid", "Sigmoid": "Tanh", "Relu": "Abs",
    "Sqrt": "Abs", "Neg": "Abs", "Sin": "Cos", "Cos": "Sin", "ReduceMean": "ReduceMax",
    "Less": "Greater", "Greater": "Less", "Equal": "Less",
}  # fmt: skip


def mutate(model, index, types):
    """Change what one node computes and keep the name of its result. Returns whether it could."""
    node = model.graph.node[index]
    result = node.output[0]
    if node.op_type in SIBLINGS:
        node.op_type = SIBLINGS[node.op_type]
    elif node.op_type == "Transpose":
        perm = node.attribute[0].ints
        perm[-1], perm[-2] = perm[-2], perm[-1]
    elif node.op_type == "Concat":
        node.input.reverse()
    elif node.op_type == "Where":
        node.input[1], node.input[2] = node.input[2], node.input[1]
    elif types.get(result) in (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT64):
        node.output[0] = "unchanged"
        model.graph.node.insert(index + 1, helper.make_node("Neg", ["unchanged"], [result]))
    else:
        return False
    del model.graph.value_info[:]
    return True


def affects_outputs(case, mutant):
    """Whether ONNX Runtime loads the mutant and gets clearly other results from it."""
    try:
        open_session(mutant)
    except Exception:  # noqa: BLE001 - ONNX Runtime's errors share no narrower base
        return False
    tolerance = 0.05 if "fp16" in case.name else 1e-3
    try:
        check_results(case.model, mutant, case.feeds(), tolerance=tolerance)
    except WrongRewriteError:
        return True
    return False


@pytest.mark.parametrize("name", CORPUS)
def test_a_changed_operator_is_named(cli, tmp_path, name):
    case, mutant = CORPUS[name], tmp_path / "mutant.onnx"
    graph = onnx.shape_inference.infer_shapes(onnx.load(case.model)).graph
    types = {v.name: v.type.tensor_type.elem_type for v in (*graph.value_info, *graph.output)}
    indices = [i for i, node in enumerate(graph.node) if node.op_type != "Constant"]
    random.Random(name).shuffle(indices)

    wanted, named = [], []
    for index in indices:
        if len(wanted) == MUTANTS:
            break
        model = onnx.load(case.model)
        if not mutate(model, index, types):
            continue
        onnx.save(model, mutant)
        if affects_outputs(case, mutant):
            wanted.append({"a": graph.node[index].output[0], "b": graph.node[index].output[0]})
            divergence = diff_report(cli, case.model, mutant, tmp_path, None)["first_divergence"]
            named.append(divergence and {"a": divergence["a"], "b": divergence["b"]})
    assert wanted
    assert named == wanted


@pytest.mark.parametrize("name", PAIRS)
def test_exports_of_the_two_exporters_align(cli, tmp_path, name):
    check_exporter_pair(cli, ROOT / "testdata/pairs" / name, tmp_path)


def test_a_fault_is_found_across_exporters(cli, tmp_path):
    pair = ROOT / "testdata/pairs/bert"
    model = onnx.load(pair / "dynamo.onnx")
    softmax = [node for node in model.graph.node if node.op_type == "Softmax"][1]
    softmax.attribute[0].i = 2
    onnx.save(model, tmp_path / "wrong.onnx")

    report = diff_report(cli, pair / "torchscript.onnx", tmp_path / "wrong.onnx", tmp_path, 1)
    assert report["first_divergence"]["b"] == softmax.output[0]
    assert "layer.1/attention/self/Softmax" in report["first_divergence"]["a"]


@pytest.mark.parametrize("name", ["gpt2_past", "bert_fp16", "bert_qdq", "vae_decoder"])
def test_an_optimized_model_agrees_with_its_original(cli, optimize, tmp_path, name):
    output = optimize(CORPUS[name].model, "--no-verify").model

    report = diff_report(cli, CORPUS[name].model, output, tmp_path, status=0)
    assert sum(line["mark"] in "=~" for line in report["lines"]) > 20
