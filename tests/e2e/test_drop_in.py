"""simplify() and slim() in the place of onnxsim's and OnnxSlim's."""

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import CORPUS, check_results, check_rewrite, open_session, opsets

import onnx_opt

X = np.float32([[[[1, -2], [3, -4]]]])
AFTER_NORM = (X * 2 - 1) / 2 * 3 + 5


@pytest.fixture
def model():
    """Its weights are inputs too, as in exports with keep_initializers_as_inputs."""
    return onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        g (float[N, 1, H, 2] x, float[1] shift, float[1, 1, 1, 1] w, float[1] scale)
          => (float[N, 1, H, 2] y, float[N, 1, H, 2] z)
          <float[1, 1, 1, 1] w = {2}, float[1] scale = {3}, float[1] b = {5}, float[1] mean = {1},
           float[1] variance = {4}> {
          c = Conv(x, w)
          n = BatchNormalization<epsilon = 0.0>(c, scale, b, mean, variance)
          y = Relu(n)
          z = Add(y, shift)
        }""")


def operators(model):
    return [node.op_type for node in model.graph.node]


def names(ports):
    return [port.name for port in ports]


def sizes(port):
    return [axis.dim_param or axis.dim_value for axis in port.type.tensor_type.shape.dim]


def results(model, folder, **feeds):
    onnx.save(model, folder / "result.onnx")
    return open_session(folder / "result.onnx").run(None, feeds)


@pytest.mark.parametrize("function", [lambda m: onnx_opt.simplify(m, 0, True)[0], onnx_opt.slim])
def test_weights_that_are_inputs_fold(model, tmp_path, function):
    before = model.SerializeToString()
    result = function(model)
    assert model.SerializeToString() == before
    assert (operators(result), names(result.graph.input)) == (
        ["Conv", "Relu", "Add"],
        ["x", "shift"],
    )
    y, _ = results(result, tmp_path, x=X, shift=np.float32([1]))
    np.testing.assert_allclose(y, np.maximum(AFTER_NORM, 0))


def test_simplify_is_portable(tmp_path):
    case, output = CORPUS["distilbert"], tmp_path / "out.onnx"
    with pytest.warns(onnx_opt.OnnxOptWarning, match="ignored profile$"):
        result, ok = onnx_opt.simplify(
            str(case.model), 3, dynamic_input_shape=True, profile="p", output_path=str(output)
        )
    assert ok is True
    assert result == onnx.load(output)
    assert opsets(output) == opsets(case.model)
    check_rewrite(case, output)


@pytest.mark.parametrize(
    "keep",
    [
        lambda m: onnx_opt.simplify(m, 0, False)[0],
        lambda m: onnx_opt.simplify(m, 0, True, True)[0],
        lambda m: onnx_opt.simplify(m, skipped_optimizers=["fuse_bn_into_conv"])[0],
        lambda m: onnx_opt.simplify(m, mutable_initializer=True)[0],
        lambda m: onnx_opt.simplify(m, initializers_as_constants=False)[0],
        lambda m: onnx_opt.slim(m, skip_fusion_patterns=["FusionConvBN"]),
        lambda m: onnx_opt.slim(m, skip_optimizations=["graph_fusion"]),
    ],
)
def test_a_fusion_can_be_kept_from_happening(model, keep):
    result = keep(model)
    assert "BatchNormalization" in operators(result)
    assert set(names(result.graph.input)) <= set(names(model.graph.input))


def test_every_translated_name_is_one_of_ours(model):
    from onnx_opt import _simplify, _slim

    ours = [*_simplify.RULES.values(), *_slim.RULES.values(), *_slim.PASSES.values()]
    assert onnx_opt.optimize(model, skip=ours).report["written"]


def test_simplify_changes_the_interface_as_asked(model):
    result, _ = onnx_opt.simplify(
        model,
        overwrite_input_shapes={"x": [0, 0, 7, 0]},
        unused_output=["z"],
        target_opset_version=17,
    )
    assert sizes(result.graph.input[0]) == ["N", 1, 7, 2]
    assert (operators(result), names(result.graph.output)) == (["Conv", "Relu"], ["y"])
    assert result.opset_import[0].version == 17
    assert onnx_opt.simplify(model, target_opset_version="latest")[0].opset_import[0].version > 23
    with pytest.raises(onnx_opt.OnnxOptError, match="no output 'zz'. The nearest are: z"):
        onnx_opt.simplify(model, unused_output=["zz"])


def test_simplify_cleans_up_after_a_custom_rewriter(model):
    def without_relu(proto):
        next(node for node in proto.graph.node if node.op_type == "Relu").op_type = "Identity"

    assert operators(onnx_opt.simplify(model, custom_rewriter=without_relu)[0]) == ["Conv", "Add"]


def test_slim_saves_and_returns_nothing(model, tmp_path):
    source, output = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(model, source)
    assert onnx_opt.slim(str(source), str(output), input_shapes=["x:1,1,2,2"]) is None
    assert sizes(onnx.load(output).graph.input[0]) == [1, 1, 2, 2]
    check_results(source, output, [{"x": X, "shift": np.float32([1])}])


def test_slim_converts_to_float16(model):
    half = onnx_opt.slim(model, dtype="fp16")
    types = {port.type.tensor_type.elem_type for port in (*half.graph.input, *half.graph.output)}
    assert types == {onnx.TensorProto.FLOAT16}


def test_slim_cuts(model, tmp_path):
    head = onnx_opt.slim(model, outputs=["n"])
    assert names(head.graph.input) == ["x"]
    np.testing.assert_allclose(results(head, tmp_path, x=X)[0], AFTER_NORM)
    middle = onnx_opt.slim(model, inputs=["n:fp32"], outputs=["y"])
    np.testing.assert_array_equal(results(middle, tmp_path, n=X)[0], np.maximum(X, 0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["n"]}, "shift"),
        ({"outputs": ["nn"]}, "no tensor 'nn'"),
        ({"dtype": "int8"}, "cannot convert"),
    ],
)
def test_slim_refuses_what_it_cannot_do(model, options, message):
    with pytest.raises(onnx_opt.OnnxOptError, match=message):
        onnx_opt.slim(model, **options)


def test_slim_describes_a_list(model, capsys):
    assert onnx_opt.slim([model, model]) is None
    assert capsys.readouterr().out.count("BatchNormalization") == 2


@pytest.mark.parametrize(
    ("flags", "advice"),
    [(["--skip-fuse-bn"], "--skip fold-batch-norm"), (["--target-opset", 17], "Use --opset")],
)
def test_their_flags_are_answered_with_ours(cli, flags, advice):
    assert advice in cli("in.onnx", "out.onnx", *flags, status=2).stderr


@pytest.mark.parametrize("call", [onnx_opt.simplify, onnx_opt.slim])
def test_a_file_that_is_no_model_is_diagnosed(tmp_path, call):
    path = tmp_path / "model.onnx"
    with pytest.raises(onnx_opt.OnnxOptError, match="model.onnx"):
        call(path)
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    with pytest.raises(onnx_opt.OnnxOptError, match="LFS"):
        call(path)


@pytest.mark.parametrize("call", [onnx_opt.simplify, onnx_opt.slim])
def test_links_are_followed_on_request(model, tmp_path, call):
    for tensor in model.graph.initializer:
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name)
        )
    onnx.save(
        model, tmp_path / "m.onnx", save_as_external_data=True, location="data", size_threshold=0
    )
    (tmp_path / "inner").mkdir()
    path = (tmp_path / "m.onnx").rename(tmp_path / "inner/m.onnx")
    (tmp_path / "inner/data").symlink_to(tmp_path / "data")
    with pytest.raises(onnx_opt.OnnxOptError, match="follow-links"):
        call(path)
    assert call(path, follow_links=True)
