"""What is newer than the installed onnx and ONNX Runtime, against its defining formula."""

import numpy as np
import pytest
from kernel_calls import call, flags, int32, ms, real, reseed, run_arguments, write_model
from oracle import mismatch


def attend(q, k, v, visible):
    weights = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])) * visible
    totals = weights.sum(-1, keepdims=True)
    return (weights / np.where(totals == 0, 1, totals) @ v).astype(np.float32)


def attention():
    q, k, v = real(2, 1, 110, 8), real(2, 1, 600, 8), real(2, 1, 600, 8)
    ahead = np.arange(600) - np.arange(110)[:, None]
    mask = flags(110, 600) * flags(110, 1) > 0
    yield call("Attention", q, k, v, mask), attend(q, k, v, mask)
    window = {"left_window_size": 20, "right_window_size": 3, "opset": 25}
    yield call("Attention", q, k, v, **window), attend(q, k, v, (ahead >= -20) & (ahead <= 3))
    lengths = np.array([590, 70])
    ahead = ahead - (lengths - 110)[:, None, None, None]
    cached = (q, k, v, None, None, None, lengths)
    yield call("Attention", *cached, is_causal=1, opset=24), attend(q, k, v, ahead <= 0)
    yield (
        call("Attention", *cached, is_causal=1, **window),
        attend(q, k, v, (ahead >= -20) & (ahead <= 0)),
    )


def bidirectional_groups():
    q, k, v = real(2, 5, 8), real(2, 5, 8), real(2, 5, 8)
    inputs = (q, k, v, None, None, int32([4, 2]), int32(5))
    options = {"num_heads": 1, "kv_num_heads": 1, "causal": 0, "outputs": range(3)}
    visible = np.arange(5) <= np.array([4, 2])[:, None, None]
    return ms("GroupQueryAttention", *inputs, **options), attend(q, k, v, visible)


def new(op, *inputs, **attributes):
    return call(op, *inputs, opset=29, **attributes)


def opsets_28_and_29():
    x, z = real(2, 3, 4), real(2, 3, 4)
    yield new("Expm1", x * 1e-8), np.expm1(x * 1e-8)
    yield new("Log1p", np.float32([1e-8, 3])), np.log1p(np.float32([1e-8, 3]))
    yield new("SwiGLU", x, z, alpha=2.0), x / (1 + np.exp(-2 * x)) * z
    curve = np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))
    yield new("GeGLU", x, z, approximate="tanh"), x * (1 + curve) / 2 * z
    yield new("LogCumSumExp", x * 500, axis=1), np.logaddexp.accumulate(x * 500, 1)
    yield new("Mod", x, z), np.mod(x, z)
    shifts = (np.int8([-9, -9, 9, -9]), np.int8([1, 8, -1, -1]))
    yield new("BitShift", *shifts, direction="RIGHT"), np.int8([-5, -1, 0, -1])
    yield new("BitShift", *shifts, direction="LEFT"), np.int8([-18, 0, 0, 0])
    image = real(1, 2, 2, 2)
    yield new("SpaceToDepth", image, blocksize=2, mode="CRD"), image.reshape(1, 8, 1, 1)
    scattered = (int32([1, -2, 5]), int32([0, 1, 0]), int32([2, -1, 4]))
    yield new("ScatterElements", *scattered, reduction="mean"), int32([2, -2, 5])
    yield new("ScatterND", x[0], np.zeros((2, 0), np.int32), z, reduction="add"), x[0] + z.sum(0)
    b, c = real(5, 3), real(4, 1)
    yield new("Gemm", x, b, c, transA=1, transB=1, beta=2.0), x.swapaxes(1, 2) @ b.T + 2 * c
    rows, experts, bias, chosen = x[0], real(2, 5, 4), real(2, 5), np.array([[1], [0], [1]])
    grouped = np.einsum("mk,msnk->msn", rows, experts[chosen]) + bias[chosen]
    yield new("GroupedMatMul", rows, experts, chosen, bias, transB=1), grouped
    centered = x - x.mean(2, keepdims=True)
    normalized = centered / (x.std(2, keepdims=True) + 0.5)
    yield new("MeanVarianceNormalization", x, axes=[-1], epsilon=0.5), normalized
    yield new("HammingWindow", np.array(7), periodic=0), np.float32(np.hamming(7))


reseed()
CASES = [
    pytest.param(*case, id=case[0].op)
    for case in (*attention(), bidirectional_groups(), *opsets_28_and_29())
]


@pytest.mark.parametrize(("node", "want"), CASES)
def test_follows_the_specification(cli, tmp_path, node, want):
    write_model([node], tmp_path)
    cli(*run_arguments(tmp_path))
    assert mismatch(want, np.load(tmp_path / "results.npz")["out0_0"], 2e-5) is None


@pytest.mark.parametrize(("op", "opset"), [("Neg", 30), ("HannWindow", 29)])
def test_refuses_an_opset_that_may_have_changed_the_operator(cli, tmp_path, op, opset):
    write_model([call(op, np.array(4), opset=opset)], tmp_path)
    assert f"no kernel for {op} (opset {opset}" in cli(*run_arguments(tmp_path), status=2).stderr
