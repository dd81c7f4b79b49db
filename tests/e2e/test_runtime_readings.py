"""Forms that ONNX Runtime reads in a way of its own, so that verification cannot vouch for them."""

import numpy as np
import pytest
from oracle import AS_DEPLOYED, check_results, count_ops
from test_rewrites import write_model

X = np.random.default_rng(0).standard_normal((2, 3, 6, 6), np.float32)


@pytest.fixture
def check(optimize, tmp_path):
    def run(nodes, constants, axes="n,3,6,6", x=X, opset=17, flags=()):
        original = tmp_path / "model.onnx"
        write_model(
            f"(float[{axes}] x) => (float[] y) <{constants}> {{ {nodes} }}", original, opset
        )
        result = optimize(original, "--require", "verified", *flags)
        assert result.report["rolled_back"] == []
        check_results(original, result.model, [{"x": x}], AS_DEPLOYED)
        return count_ops(result.model)

    return run


@pytest.mark.parametrize("axes", ["n,3,6,6", "2,3,6,6"])
@pytest.mark.parametrize(
    "reader",
    [
        "a = SequenceAt(items, one)  y = Softmax<axis=1>(a)",
        "a = SequenceAt(items, one)  s = Shape(a)  y = Cast<to=1>(s)",
        "a = ConcatFromSequence<axis=1>(items)  s = Shape(a)  y = Cast<to=1>(s)",
    ],
)
def test_unbind_drops_its_axis(check, reader, axes):
    check(f"items = SplitToSequence<keepdims=0>(x, one)  {reader}", "int64 one = {1}", axes)


@pytest.mark.parametrize(
    "pool",
    [
        "y = MaxPool<kernel_shape=[2,2]>(p)",
        "y, places = MaxPool<kernel_shape=[2,2]>(p)",
        "y = AveragePool<kernel_shape=[1,1], strides=[2,2]>(p)",
        "y = AveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(p)",
    ],
)
def test_a_pad_that_becomes_constant_is_not_lost_in_a_pool(check, pool):
    amounts = "s = Shape<start=2>(x)  r = Mod(s, five)  pads = Concat<axis=0>(none, r, none, r)"
    ops = check(f"{amounts}  p = Pad(x, pads)  {pool}", "int64 five = {5}, int64[2] none = {0,0}")
    assert ops["Shape"] == 0


@pytest.mark.parametrize(
    ("window", "pads"),
    [
        ("pads=[0,0,1,1], strides=[2,2], ceil_mode=1", 1),
        ("pads=[1,0,1,0]", 1),
        ("pads=[1,1,1,1]", 0),
    ],
)
def test_a_pool_keeps_its_divisor_at_a_newer_opset(check, window, pads):
    pool = f"y = AveragePool<kernel_shape=[3,3], count_include_pad=1, {window}>(x)"
    assert check(pool, "float unused = {0}", flags=["--opset", 19])["Pad"] == pads


def test_a_pool_with_no_safe_form_at_a_newer_opset_is_refused(optimize, tmp_path):
    graph = """(float[n,3,h,w] x) => (float[n,3,?,?] y) { y = AveragePool<kernel_shape=[2,2],
        strides=[2,2], pads=[0,0,1,1], ceil_mode=1, count_include_pad=1>(x) }"""
    write_model(graph, tmp_path / "model.onnx")
    assert "uneven padding" in optimize(tmp_path / "model.onnx", "--opset", 19, status=2).stderr
    optimize(tmp_path / "model.onnx", "--opset", 19, "--target", "onnxruntime:1.26")


@pytest.mark.parametrize(("target", "pads"), [("onnxruntime", 1), ("onnxruntime:1.26", 0)])
def test_uneven_padding_enters_a_newer_pool_only_where_it_is_counted_right(check, target, pads):
    nodes = "p = Pad(x, ends)  y = AveragePool<kernel_shape=[2,2]>(p)"
    ops = check(nodes, "int64[8] ends = {0,0,0,0,0,0,1,1}", opset=19, flags=["--target", target])
    assert ops["Pad"] == pads


def test_an_epsilon_survives_where_its_neighbours_cancel(check):
    nodes = "t = Tanh(x)  a = Add(t, one)  b = Add(a, eps)  y = Log(b)"
    check(nodes, "float one = {1}, float eps = {1e-8}", x=X * 100)


def test_a_constant_channel_keeps_the_shift_of_its_norm(check):
    nodes = """m = ReduceMean<axes=[2,3]>(x)  d = Sub(x, m)  p = Mul(d, d)
        u = ReduceMean<axes=[2,3]>(p)  v = Add(u, eps)  r = Sqrt(v)  q = Div(d, r)
        y = Add(q, shift)"""
    constants = "float eps = {1e-12}, float[3,1,1] shift = {0.1, 0.2, 0.3}"
    assert check(nodes, constants, "n,3,h,w", np.full_like(X, 255))["InstanceNormalization"] == 1
