"""Fields that name tensors: quantization_annotation, training_info and functions' value_info."""

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import check_results, load_graph

FEEDS = [{"x": np.float32([[1, -2], [3, 4]])}]


@pytest.fixture
def model():
    return onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 17]>
        g (float[N, 2] x) => (float[N, 2] y)
          <float[2, 2] w = {1, 2, 3, 4}, float two = {2}, float scale = {0.5}, float lost = {7}> {
          t = Transpose(w)
          m = MatMul(x, t)
          a = Mul(m, two)
          r = Relu(a)
          n = Neg(r)
          p = Neg(n)
          y = Tanh(p)
        }""")


def saved(model, folder):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def test_annotations_stay_with_their_tensors(optimize, tmp_path, model):
    for tensor, parameter in (("r", "scale"), ("t", "two"), ("w", "lost")):
        annotation = model.graph.quantization_annotation.add(tensor_name=tensor)
        annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value=parameter)
    result = optimize(saved(model, tmp_path), "-q")
    graph = load_graph(result.model).graph
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    present = {name for node in graph.node for name in node.output} | tensors.keys()
    kept = {annotation.tensor_name for annotation in graph.quantization_annotation}
    assert kept == {"r", "t", "w"} & present
    assert "r" in kept
    assert tensors["scale"] == 0.5
    assert "lost" not in tensors
    assert "quantization_annotation is left out" in result.stderr
    assert result.stderr.endswith("w\n")


@pytest.fixture
def trainable(model, tmp_path):
    training = model.training_info.add()
    training.algorithm.CopyFrom(
        onnx.parser.parse_graph("""step () => (float[2, 2] next) {
          g = MatMul(a, w)  s = Mul(g, scale)  next = Sub(w, s) }""")
    )
    training.update_binding.add(key="w", value="next")
    return saved(model, tmp_path)


def test_training_still_reaches_its_weights(optimize, tmp_path, model, trainable):
    result = optimize(trainable, "--require", "verified")
    output = onnx.load(result.model)
    assert not result.stderr
    assert output.training_info == model.training_info
    assert (output.graph.input, output.graph.output) == (model.graph.input, model.graph.output)
    assert "a" in {name for node in output.graph.node for name in node.output}
    assert {"w", "scale"} <= {tensor.name for tensor in output.graph.initializer}
    assert "lost" not in {tensor.name for tensor in output.graph.initializer}

    for name, proto in (("before", model), ("after", output)):
        weight = next(tensor for tensor in proto.graph.initializer if tensor.name == "w")
        weight.CopyFrom(onnx.numpy_helper.from_array(np.float32([[0.1, 0], [0, 0.1]]), "w"))
        onnx.save(proto, tmp_path / f"{name}.onnx")
    check_results(tmp_path / "before.onnx", tmp_path / "after.onnx", FEEDS)


def test_training_graphs_are_not_left_at_another_opset(optimize, trainable):
    assert "training_info" in optimize(trainable, "--opset", 18, status=2).stderr


def test_value_info_follows_a_function_into_the_graph(optimize, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 17, "local": 1, "custom": 1]>
        g (float[N, 2] x) => (float[N, 2] y) { y = local.f(x) }
        <domain: "local", opset_import: ["": 17, "custom": 1]>
        f (a) => (c) { b = custom.Op(a)  c = Relu(b) }""")
    described = onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, None, "a remark")
    model.functions[0].value_info.append(described)
    graph = load_graph(optimize(saved(model, tmp_path)).model).graph
    (value,) = graph.value_info
    assert (value.name, value.doc_string) == (graph.node[0].output[0], "a remark")
    assert value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
