"""Normalizations keep their digits and take empty inputs where they are deployed."""

import numpy as np
import pytest
from oracle import AS_DEPLOYED, check_results, count_ops, open_session
from test_rewrites import write_model

MEAN = "m = ReduceMean<axes=[2]>(x)"
SQUARE = "p = Pow(d, two)"
AFFINE = "s = Mul(q, w_g)  y = Add(s, w_b)"


def layer_norm(mean=MEAN, square=SQUARE, affine=AFFINE, axis=2):
    return f"""(float[n,32,32] z, float[32] w_g, float[32] w_b) => (float[n,32,32] y)
        <float two = {{2}}, float eps = {{1e-5}}, int64[1] last = {{2}}> {{
        x = Add(z, z)  {mean}  d = Sub(x, m)  {square}  u = ReduceMean<axes=[{axis}]>(p)
        v = Add(u, eps)  r = Sqrt(v)  q = Div(d, r)  {affine} }}"""


# ONNX Runtime fuses none of these itself. Cleaning up gives the last two the spelling that it would.
SPELLINGS = {
    "product": layer_norm(square="p = Mul(d, d)"),
    "no-parameters": layer_norm(affine="y = Identity(q)"),
    "channels": layer_norm(mean="m = ReduceMean<axes=[1]>(x)", affine="y = Neg(q)", axis=1),
    "unsqueezed": layer_norm("k = ReduceMean<axes=[2], keepdims=0>(x)  m = Unsqueeze(k, last)"),
    "expanded": layer_norm("k = ReduceMean<axes=[2]>(x)  all = Shape(x)  m = Expand(k, all)"),
}


@pytest.mark.parametrize(("target", "opset"), [("onnxruntime", 13), ("onnx", 13), ("onnx", 17)])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_large_mean_costs_no_digits(optimize, tmp_path, spelling, target, opset):
    original = tmp_path / "model.onnx"
    write_model(SPELLINGS[spelling], original, opset)
    output = optimize(original, "--target", target, "--no-verify").model
    z = np.random.default_rng(0).integers(-4, 5, (2, 32, 32)).astype(np.float32) / 4

    # These sums are exact, so the offset must change nothing.
    (want,) = open_session(original).run(None, {"z": z})
    (got,) = open_session(output, AS_DEPLOYED).run(None, {"z": z + 1000})
    np.testing.assert_allclose(got, want, atol=1e-5)
    assert count_ops(output)["LayerNormalization"] == (target == "onnxruntime" or opset == 17)


def test_what_the_runtime_would_fuse_is_one_node(optimize, tmp_path):
    write_model(layer_norm(), tmp_path / "model.onnx")
    output = optimize(tmp_path / "model.onnx", "--no-verify").model

    assert count_ops(output) == {"SkipLayerNormalization": 1}


RMS = "q = Mul(x, x)  m = ReduceMean<axes=[-1]>(q)  v = Add(m, eps)  r = Sqrt(v)  n = Div(x, r)"
INSTANCE = f"""{MEAN}  d = Sub(x, m)  q = Mul(d, d)  u = ReduceMean<axes=[2]>(q)  v = Add(u, eps)
    r = Sqrt(v)  n = Div(d, r)"""


@pytest.mark.parametrize("target", ["onnxruntime", "onnx"])
@pytest.mark.parametrize(
    ("body", "axes", "scale", "shapes"),
    [
        pytest.param(INSTANCE, "n,3,t", "3,1", [(2, 3, 0), (0, 3, 2), (2, 3, 1)], id="instance"),
        pytest.param(RMS, "n,t", "1", [(2, 0), (0, 2), (2, 3)], id="rms"),
        pytest.param(RMS, "4", "4", [(4,)], id="vector"),
    ],
)
def test_empty_and_small_inputs(optimize, tmp_path, body, axes, scale, shapes, target):
    original = tmp_path / "model.onnx"
    graph = f"""(float[{axes}] z, float[{scale}] w_g) => (float[{axes}] y) <float eps = {{0.1}}>
        {{ x = Neg(z)  {body}  y = Mul(w_g, n) }}"""
    write_model(graph, original)
    output = optimize(original, "--target", target, "--no-verify").model

    random = np.random.default_rng(0)
    feeds = [{"z": random.standard_normal(shape, np.float32)} for shape in shapes]
    check_results(original, output, feeds, AS_DEPLOYED)


@pytest.mark.parametrize("length", ["1", "k"])
def test_an_rms_norm_takes_one_number_as_its_scale(optimize, old_runtime, tmp_path, length):
    original = tmp_path / "model.onnx"
    graph = f"""(float[n,4] x, float[{length}] g) => (float[n,4] y) <float eps = {{0.1}}> {{
        p = Mul(x, x)  u = ReduceMean<axes=[-1]>(p)  v = Add(u, eps)  r = Sqrt(v)
        i = Reciprocal(r)  q = Mul(x, i)  y = Mul(q, g) }}"""
    write_model(graph, original)
    feed = {"x": np.full((2, 4), 3, np.float32), "g": np.array([2], np.float32)}
    ((y,),) = old_runtime.run(optimize(original).model, [feed])
    np.testing.assert_allclose(y, np.full((2, 4), 6 / np.sqrt(9.1)), rtol=1e-5)
