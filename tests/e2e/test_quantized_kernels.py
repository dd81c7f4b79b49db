"""The operators that ONNX Runtime's quantizers write, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from kernel_calls import (
    RANDOM,
    call,
    check_against_onnx_runtime,
    codes,
    flags,
    int32,
    ms,
    named,
    real,
    run_arguments,
    write_model,
)
from onnx import helper
from oracle import open_session


def scales(*dims, around=0.02):
    return np.asarray(RANDOM.uniform(around / 2, around * 2, dims), np.float32)


def zero(dtype=np.uint8, value=None):
    return np.array((120 if dtype == np.uint8 else -3) if value is None else value, dtype)


def weights(*dims):
    """Small enough that ONNX Runtime's sums do not saturate on a processor without VNNI."""
    return RANDOM.integers(-63, 64, dims).astype(np.int8)


def operand(*dims, dtype=np.uint8):
    return codes(*dims).astype(dtype), scales(), zero(dtype)


def grid(dtype=np.uint8, around=0.04):
    return scales(around=around), zero(dtype)


def exact():
    """Operators whose results are integer sums, or floats."""
    # Sums of the largest codes pass 2^24, where float32 stops being exact.
    yield call("ConvInteger", codes(2, 70, 9, 9) | 0xF1, codes(7, 70, 3, 3) | 0xF1, pads=[1] * 4)
    yield call("ConvInteger", codes(1, 2, 400) | 0xF1, codes(3, 2, 300) | 0xF1)
    yield call("ConvInteger", codes(1, 600, 5, 4), codes(9, 600, 1, 1), zero(), zero(value=7))
    yield call(
        "ConvInteger", codes(2, 40, 9, 9), codes(40, 1, 3, 3), zero(), group=40, pads=[1] * 4
    )
    yield ms("DequantizeLinear", codes(2, 3, 4), scales(3), codes(3), axis=1)
    yield ms("QuantizeLinear", real(2, 3, 4), scales(), zero(np.int16))
    a, b, none = codes(2, 5, 300), weights(300, 7), zero(np.int8, 0)
    yield ms("MatMulIntegerToFloat", a, b, scales(), scales(7), zero(), none, real(7))
    yield ms("MatMulIntegerToFloat", a, codes(300, 7), scales(), scales(7), None, codes(7))
    yield ms("DynamicQuantizeMatMul", real(2, 5, 300), b, scales(7))
    yield ms("DynamicQuantizeMatMul", real(5, 300), codes(300, 7), scales(), zero(), real(7))
    yield ms(
        "QGemm",
        *operand(300, 4),
        b.T,
        scales(7),
        weights(7) * 0,
        flags(7) * 900,
        transA=1,
        transB=1,
        alpha=0.5,
    )
    packed = (codes(2, 5, 8), weights(8, 24), real(24), scales())
    yield ms("QAttention", *packed, scales(), flags(2, 5), zero(), none, num_heads=2)
    past = (None, zero(), weights(24) * 0, real(2, 2, 2, 3, 4))
    yield ms(
        "QAttention", *packed, scales(24), *past, num_heads=2, unidirectional=1, outputs=(0, 1)
    )
    tables = (codes(9, 8), codes(5, 8), codes(2, 8), codes(8), codes(8))
    ids, parameters = int32([[3, 1, 8], [0, 2, 2]]), [*map(np.array, scales(5)), *[zero()] * 5]
    yield ms(
        "QEmbedLayerNormalization",
        ids,
        ids % 2,
        *tables,
        int32([[1, 1, 0], [1, 1, 1]]),
        *parameters,
        outputs=(0, 1),
    )


def recurrent():
    for direction, count, per_column in [("forward", 1, ()), ("bidirectional", 2, (24,))]:
        layer = (weights(count, 4, 24), weights(count, 6, 24), real(count, 48), None)
        state = (real(count, 1, 6), real(count, 1, 6), None)
        grids = (scales(count, *per_column), weights(count, *per_column) * 0) * 2
        options = {"hidden_size": 6, "direction": direction, "outputs": range(3)}
        yield ms("DynamicQuantizeLSTM", real(5, 1, 4), *layer, *state, *grids, **options)


def blocks():
    sizes = {"K": 40, "N": 5, "block_size": 16}
    for kind in (0, 1):
        yield ms("MatMulBnb4", real(3, 40), codes(100), scales(13), quant_type=kind, **sizes)


def rounded():
    """Operators whose results are codes."""
    for t in (np.uint8, np.int8):
        for op in ("QLinearAdd", "QLinearMul"):
            yield ms(op, *operand(4, 50, dtype=t), *operand(50, dtype=t), *grid(t))
        yield ms("QLinearLeakyRelu", *operand(4, 50, dtype=t), *grid(t), alpha=0.2)
        yield ms("QLinearSigmoid", *operand(4, 50, dtype=t), *grid(t, 0.01))
    for last in (0, 1):
        image = (*operand(2, 5, 6, 7), *grid(around=0.01))
        yield ms("QLinearGlobalAveragePool", *image, channels_last=last)
        yield ms(
            "QLinearAveragePool", *image, kernel_shape=[3, 2], pads=[1] * 4, channels_last=last
        )
    for opset in (12, 13):
        node = ms("QLinearSoftmax", *operand(6, 3, 4), np.float32(1 / 256), zero(value=0), axis=1)
        node.attributes["opset"] = opset
        yield node
    yield ms("QLinearConcat", *grid(), *operand(3, 20), *operand(3, 9), axis=-1)
    yield ms("QLinearWhere", flags(3, 20).astype(bool), *operand(3, 20), *operand(20), *grid())
    filters = (weights(6, 20, 3, 3), scales(6), weights(6) * 0)
    options = {"group": 2, "strides": [2, 1], "pads": [1] * 4}
    yield call(
        "QLinearConv",
        *operand(2, 40, 7, 7),
        *filters,
        *grid(around=0.6),
        flags(6) * 9000,
        **options,
    )
    b = (weights(300, 7), scales(), zero(np.int8, 0))
    yield ms("QGemm", *operand(9, 300), *b, flags(7) * 9000, *grid(around=0.6))


@pytest.mark.parametrize("node", named(exact, recurrent, blocks))
def test_agrees_with_onnx_runtime(cli, tmp_path, node):
    feeds = write_model([node], tmp_path)
    cli(*run_arguments(tmp_path))
    check_against_onnx_runtime(tmp_path, feeds)


@pytest.mark.parametrize("node", named(rounded))
def test_gives_the_same_codes_but_for_ties(cli, tmp_path, node):
    feeds = write_model([node], tmp_path)
    cli(*run_arguments(tmp_path))
    (want,) = open_session(tmp_path / "model.onnx").run(None, feeds)
    got = np.load(tmp_path / "results.npz")["out0_0"]
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    steps = np.abs(got.astype(int) - want)
    assert steps.max() <= 1
    assert steps.mean() < 0.02
    assert len(np.unique(want)) > 5


def tables():
    for bits in (4, 8):
        stored = codes(9, 64 * bits // 8)
        yield stored, scales(9, 4), None, {"bits": bits}
        yield stored, scales(9, 4), codes(9, bits // 2), {"bits": bits}
    for dtype in (ml_dtypes.int4, ml_dtypes.uint4):
        stored, zeros = codes(9, 40).astype(dtype), codes(9, 3).astype(dtype)
        yield stored, scales(9, 3).astype(np.float16), None, {}
        yield stored.T, scales(3, 9), zeros.T, {"gather_axis": 1, "quantize_axis": 0}


def gather(table, scale, zeros, options):
    rows = np.array([[8, 0], [-2, 3]])
    node = ms("GatherBlockQuantized", table, rows, scale, zeros, block_size=16, **options)
    node.fed = 1
    return node


@pytest.mark.parametrize("table", list(tables()))
def test_gathers_from_blocks(cli, tmp_path, table):
    feeds = write_model([gather(*table)], tmp_path)
    cli(*run_arguments(tmp_path))
    check_against_onnx_runtime(tmp_path, feeds)


def test_shapes_are_proved_and_the_model_is_verified(cli, tmp_path):
    nodes = [case.values[0] for case in named(exact, recurrent, blocks, rounded)]
    nodes += [gather(*table) for table in tables()]
    feeds = write_model(nodes, tmp_path)
    results = open_session(tmp_path / "model.onnx").run(None, feeds)
    model = onnx.load(tmp_path / "model.onnx")
    for port, result in zip(model.graph.output, results, strict=True):
        element = helper.np_dtype_to_tensor_dtype(result.dtype)
        port.CopyFrom(helper.make_tensor_value_info(port.name, element, [None] * result.ndim))
    onnx.save(model, tmp_path / "model.onnx")
    shapes = [f"{name}:{','.join(map(str, x.shape))}" for name, x in feeds.items() if x.ndim]
    checks = ("--require", "verified", "--inputs", tmp_path / "feeds.npz")
    cli(tmp_path / "model.onnx", "-o", tmp_path / "out.onnx", *checks, "--input-shape", *shapes)
    for port, result in zip(onnx.load(tmp_path / "out.onnx").graph.output, results, strict=True):
        proved = tuple(axis.dim_value for axis in port.type.tensor_type.shape.dim)
        assert proved == result.shape, port.name
