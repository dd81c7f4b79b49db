"""The tuned kernels against ONNX Runtime, at sizes that cross their tiles and blocks."""

import itertools
import os
import platform
import shutil
import subprocess

import numpy as np
import pytest
from kernel_calls import (
    OPSET,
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
from oracle import CORPUS, check_results

LOWEST = float(np.finfo(np.float32).min)


def products():
    for m, k, n in [(1, 300, 1100), (5, 17, 9), (8, 70, 40), (20, 100, 1050), (530, 270, 150)]:
        yield call("MatMul", real(m, k), real(k, n))
        yield call("Gemm", real(m, k), real(n, k), real(n), transB=1)
    for a, b in [((9,), (9, 4)), ((40, 9), (9,)), ((9,), (9,)), ((2, 3, 1, 9), (2, 1, 9, 20))]:
        yield call("MatMul", real(*a), real(*b))
    yield call("MatMul", real(3, 0), real(0, 4))
    yield call("MatMul", real(2, 1, 7, 9), real(5, 9, 3))
    for dtype in (np.float16, np.float64):
        yield call("MatMul", real(2, 7, 33, dtype=dtype), real(33, 21, dtype=dtype))
    yield call("MatMul", flags(2, 3, 5) * 70_000, flags(5, 4) * -70_000)
    # Sums of the largest codes pass 2^24, where float32 stops being exact.
    yield call("MatMulInteger", codes(2, 3, 900) | 0xF1, codes(900, 5) | 0xF1)
    yield call("MatMulInteger", codes(3, 300), codes(2, 300, 5), codes(1), codes(1))
    yield call("Gemm", real(9, 7), real(9, 20), real(7, 1), transA=1, alpha=0.5, beta=-2.0)
    for a, b, batch_a, batch_b in itertools.product((0, 1), repeat=4):
        switches = {"transA": a, "transB": b, "transBatchA": batch_a, "transBatchB": batch_b}
        yield ms("FusedMatMul", real(5, 5, 5, 5), real(5, 5, 5, 5), alpha=0.3, **switches)
    yield ms("FusedMatMul", real(3, 9, 4), real(6, 9), transA=1, transB=1)
    for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Elu", "LeakyRelu", "HardSigmoid"):
        parameters = {"activation_alpha": 0.3, "activation_beta": 0.4}
        yield ms("FusedGemm", real(7, 9), real(9, 11), real(11), activation=name, **parameters)
    for bits, zeros in [(4, None), (4, codes(70 * 2)), (4, real(70 * 3)), (8, codes(70 * 3))]:
        weight = (codes(70, 3, 2 * bits), real(70 * 3), zeros, None, real(70))
        yield ms("MatMulNBits", real(2, 3, 40), *weight, K=40, N=70, bits=bits, block_size=16)


def convolutions():
    same = {"pads": [1, 1, 1, 1]}
    yield call("Conv", real(2, 37, 13, 70), real(45, 37, 3, 3), real(45), **same)
    yield call("Conv", real(1, 24, 70, 66), real(100, 24, 3, 3), pads=[0, 3, 2, 0])
    yield call("Conv", real(1, 70, 5, 6), real(20, 70, 3, 3), real(20), **same)
    yield call("Conv", real(2, 3, 40, 33), real(8, 3, 7, 5), strides=[2, 3], auto_pad="SAME_LOWER")
    yield call("Conv", real(2, 12, 9, 9), real(15, 4, 1, 1), real(15), group=3)
    yield call("Conv", real(1, 4, 300), real(6, 2, 5), dilations=[3], pads=[9, 2], group=2)
    yield call("Conv", real(1, 2, 5, 6, 7), real(3, 2, 2, 3, 2), pads=[1, 0, 1, 0, 2, 1])
    yield call("Conv", real(1, 3, 6, 6, dtype=np.float16), real(4, 3, 3, 3, dtype=np.float16))
    for step in (1, 2):
        depthwise = {"group": 21, "strides": [step, step], **same}
        yield call("Conv", real(2, 21, 20, 19), real(21, 1, 3, 3), real(21), **depthwise)
    for name, values in [("Relu", []), ("Clip", [0.0, 2.0]), ("HardSigmoid", [0.2, 0.5])]:
        fused = {"activation": name, "activation_params": values or None}
        yield ms(
            "FusedConv", real(1, 3, 5, 5), real(4, 3, 3, 3), real(4), real(1, 4, 3, 3), **fused
        )
    up = {"strides": [2, 2]}
    yield call("ConvTranspose", real(2, 20, 13, 14), real(20, 40, 4, 4), real(40), **up, **same)
    yield call(
        "ConvTranspose", real(1, 4, 3, 4), real(4, 3, 3, 3), group=2, auto_pad="SAME_UPPER", **up
    )
    yield call("ConvTranspose", real(1, 2, 3, 4), real(2, 3, 3, 3), output_shape=[6, 8], **up)
    yield call(
        "ConvTranspose",
        real(1, 2, 9),
        real(2, 3, 3),
        dilations=[2],
        strides=[3],
        output_padding=[1],
    )


def pools():
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1]}
    for up in (0, 1):
        yield call("MaxPool", real(2, 11, 50, 41), ceil_mode=up, **window)
        yield call("MaxPool", real(2, 2, 7, 8), storage_order=up, outputs=(0, 1), **window)
        yield call("AveragePool", real(1, 3, 8, 9), ceil_mode=1, count_include_pad=up, **window)
    yield call("MaxPool", codes(1, 2, 9), kernel_shape=[2], dilations=[3])
    yield call("AveragePool", real(1, 2, 6, 6), kernel_shape=[7, 7], strides=[7, 7])
    yield call("LpPool", real(1, 3, 8, 9), p=3, **window)
    for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield call(op, real(2, 3, 7, 9), opset=21)


def norms():
    for op, axis, opset in itertools.product(("Softmax", "LogSoftmax"), (1, -1), (12, OPSET)):
        yield call(op, real(3, 11, 70) * 20, axis=axis, opset=opset)
    x, gamma, beta, bias = real(2, 5, 43), real(43), real(43), real(43)
    yield call("LayerNormalization", x, gamma, beta, outputs=range(3))
    yield call("LayerNormalization", x, real(5, 43), axis=1)
    yield call("LayerNormalization", x, real(2, 1, 43), real(1, 1, 43))
    yield call("RMSNormalization", x, gamma, epsilon=0.1)
    yield call("SimplifiedLayerNormalization", x, gamma, opset=17)
    for skip in (real(2, 5, 43), real(1, 5, 43), real(5, 43)):
        yield ms("SkipLayerNormalization", x, skip, gamma, beta, bias, outputs=(0, 3))
    yield ms("SkipLayerNormalization", x[0], real(5, 43), gamma, epsilon=0.1)
    yield ms("SkipSimplifiedLayerNormalization", x, real(2, 5, 43), gamma, bias, outputs=(0, 3))
    ids, tables = int32([[3, 0, 8], [1, 1, 5]]), (real(9, 43), real(4, 43))
    extras = (gamma, beta, int32([[1, 1, 0], [1, 1, 1]]), int32([[2, 0, 3]]))
    yield ms(
        "EmbedLayerNormalization", ids, ids % 2, *tables, real(2, 43), *extras, outputs=range(3)
    )
    yield ms("EmbedLayerNormalization", ids, None, *tables, None, gamma, beta, outputs=(0, 1))
    image, channels = real(2, 6, 50, 47) + 3, (real(6), real(6))
    yield call("InstanceNormalization", image, *channels)
    yield call("GroupNormalization", image, *channels, num_groups=2, opset=21)
    yield call("BatchNormalization", image, *channels, real(6), abs(real(6)))
    yield call("LRN", image, size=3, alpha=0.1)
    yield call("LpNormalization", image, axis=1)


def elementwise():
    x = np.concatenate([real(3, 37) * 4, np.linspace(-100, 100, 37, dtype=np.float32)[None]])
    for op in ("Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Erf", "Gelu"):
        yield call(op, x)
    yield call("Gelu", x, approximate="tanh")
    yield call("Clip", x, None, np.array(2, np.float32))
    yield call("Pow", x, np.array(2, np.float32))
    yield from (ms("Gelu", x), ms("FastGelu", x), ms("QuickGelu", x), ms("QuickGelu", x, alpha=1.0))
    yield from (ms("BiasGelu", x, real(37)), ms("FastGelu", x, real(37)))
    yield call("Add", real(3, 1, 200, 91), real(2, 1, 91))
    yield call("Sub", real(5, 1, 1), real(2, 5, 3, 7))
    yield call("Mul", real(2, 5, 3, 7), real(5, 1, 1))
    yield call("Div", real(4, 1), real(19))
    yield from (call("Max", x, real(37)), call("Sum", x, real(37)), call("Sum", x, x, real(37)))
    for perm in itertools.permutations(range(3)):
        yield call("Transpose", real(70, 3, 131), perm=perm)
    for dtype in (np.uint8, np.float16, np.int64):
        yield call("Transpose", codes(2, 67, 1, 5, 66).astype(dtype), perm=[4, 2, 0, 3, 1])


def rotary():
    tables, ids = (real(9, 10), real(9, 10)), RANDOM.integers(0, 9, (2, 5))
    for x, pairs in itertools.product((real(2, 3, 5, 20), real(2, 5, 60)), (0, 1)):
        yield ms("RotaryEmbedding", x, ids, *tables, interleaved=pairs)
        yield call("RotaryEmbedding", x, *tables, ids, interleaved=pairs, num_heads=3)
    yield ms("RotaryEmbedding", real(2, 5, 60), np.array([3]), *tables)
    yield ms("RotaryEmbedding", real(2, 5, 64), ids, *tables, rotary_embedding_dim=20, num_heads=2)
    yield call("RotaryEmbedding", real(2, 3, 5, 20), real(2, 5, 10), real(2, 5, 10))


def left_padding(length):
    """The first item starts with padding, and the second has nothing else."""
    return int32([np.arange(length) >= 3, np.zeros(length)])


def causal_bias(length, value):
    return np.triu(np.full((1, 1, length, length), value, np.float32), 1)


def packed_attention():
    operands = (real(2, 7, 10), real(10, 36) / 3, real(36))
    masks = (None, flags(2, 7), flags(2, 7, 7), int32([4, 7]), int32([5, 7, 1, 2]))
    for mask, causal in itertools.product(masks, (0, 1)):
        yield ms("Attention", *operands, mask, num_heads=3, unidirectional=causal)
    for value, causal in itertools.product((-10000.0, LOWEST, -np.inf), (0, 1)):
        # At -10000, scores keep so few digits that only exact ones compare.
        exact = (np.round(operands[0]), np.round(operands[1]), np.round(operands[2]))
        options = {"mask_filter_value": value, "unidirectional": causal, "scale": 0.25}
        yield ms("Attention", *exact, left_padding(7), num_heads=3, **options)
    for past in (0, 5):
        cache = (flags(2, past + 7) | 1, real(2, 2, 3, past, 4))
        yield ms("Attention", *operands, *cache, num_heads=3, unidirectional=1, outputs=(0, 1))
    yield ms("Attention", *operands, None, None, real(1, 3, 7, 7), num_heads=3, scale=-0.5)
    yield ms("Attention", *operands, num_heads=3, qkv_hidden_sizes=[9, 9, 18])


def multi_head_attention():
    def mha(*inputs, **options):
        return ms("MultiHeadAttention", *inputs, num_heads=2, **options)

    q, k, v = real(2, 5, 12), real(2, 9, 12), real(2, 9, 20)
    yield mha(q, k, v, real(44), int32([4, 9]))
    yield mha(q, real(2, 2, 9, 6), real(2, 2, 9, 6), None, None, real(2, 1, 5, 9))
    for length, past in [(5, 0), (5, 4), (1, 700)]:
        new, cache = [real(2, length, 12) for _ in "qkv"], [real(2, 2, past, 6) for _ in "kv"]
        yield mha(*new, real(36), None, None, *cache, unidirectional=1, outputs=range(3))
    long = [real(2, 600, 2 * 36) for _ in "qkv"]
    yield mha(*long)
    yield mha(*long, unidirectional=1)
    for value in (LOWEST, -np.inf):
        masks = (None, left_padding(600))
        yield mha(*long, *masks, unidirectional=1, mask_filter_value=value)
        yield mha(*long, *masks, causal_bias(600, value), mask_filter_value=value)
    yield mha(*long, None, None, causal_bias(600, -10000))
    yield mha(*(real(1, 150, 600) / 2 for _ in "qkv"))


def grouped(batch, length, past, *rest, last=None, **options):
    new = (real(batch, length, 64), real(batch, length, 32), real(batch, length, 32))
    cache = (real(batch, 2, past, 16), real(batch, 2, past, 16))
    lengths = (int32(last or [past + length - 1] * batch), int32(past + length))
    options = {"num_heads": 4, "kv_num_heads": 2, "outputs": range(3)} | options
    return ms("GroupQueryAttention", *new, *cache, *lengths, *rest, **options)


def grouped_attention():
    tables = (real(40, 8), real(40, 8))
    for sizes in [(2, 30, 0), (2, 1, 9), (1, 4, 9)]:
        yield grouped(*sizes)
        yield grouped(*sizes, *tables, do_rotary=1)
        yield grouped(*sizes, local_window_size=3, softcap=1.5)
    yield grouped(1, 600, 0, local_window_size=70)
    yield grouped(2, 1, 9, *tables, last=[5, 9], do_rotary=1, rotary_interleaved=1)
    yield grouped(2, 1, 9, *tables, np.array([[3], [20]]), do_rotary=1)
    yield grouped(2, 6, 0, None, None, None, real(2, 1, 6, 6), real(4))
    yield grouped(2, 6, 0, smooth_softmax=1)
    packed = grouped(2, 6, 0)
    packed.inputs = (real(2, 6, 128), None, None, *packed.inputs[3:])
    yield packed


def standard_attention():
    q, k, v = real(2, 6, 70, 8), real(2, 2, 600, 8), real(2, 2, 600, 5)
    yield call("Attention", q, k, v, real(70, 600), scale=0.2)
    yield call("Attention", q, k, v, flags(2, 1, 70, 600).astype(bool))
    cache = (None, real(2, 2, 3, 8), real(2, 2, 3, 5))
    new = (q, k[:, :, :70], v[:, :, :70])
    yield call("Attention", *new, *cache, is_causal=1, outputs=range(3))


CASES = named(
    products,
    convolutions,
    pools,
    norms,
    elementwise,
    rotary,
    packed_attention,
    multi_head_attention,
    grouped_attention,
    standard_attention,
)


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnx_runtime(cli, tmp_path, node):
    feeds = write_model([node], tmp_path)
    cli(*run_arguments(tmp_path))
    check_against_onnx_runtime(tmp_path, feeds)


def side_by_side(largest):
    nodes = [case.values[0] for case in CASES]
    return [node for node in nodes if node.opset == OPSET and node.inputs[0].size < largest]


@pytest.mark.parametrize("instruction_set", ["baseline", "avx2"])
def test_narrower_instruction_sets_agree_too(cli, tmp_path, instruction_set):
    variables = os.environ | {"ONNX_OPT_INSTRUCTION_SET": instruction_set}
    assert "AVX-512" not in cli("--version", env=variables).stdout
    feeds = write_model(side_by_side(np.inf), tmp_path)
    cli(*run_arguments(tmp_path), env=variables)
    check_against_onnx_runtime(tmp_path, feeds)


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-x86_64"
)
def test_runs_on_a_processor_without_avx(program, tmp_path):
    if b"__asan_init" in program.read_bytes():
        pytest.skip("AddressSanitizer's shadow memory does not fit in qemu")
    emulated = ["qemu-x86_64", "-cpu", "Nehalem", program]
    assert "SSE2" in subprocess.check_output([*emulated, "--version"], text=True)
    feeds = write_model(side_by_side(40_000), tmp_path)
    subprocess.run([*emulated, *run_arguments(tmp_path), "--quiet"], check=True)
    check_against_onnx_runtime(tmp_path, feeds)

    case, optimized = CORPUS["gpt2_past"], tmp_path / "optimized.onnx"
    subprocess.run([*emulated, case.model, optimized, "--require", "verified"], check=True)
    check_results(case.model, optimized, case.feeds())


def refusals():
    """What ONNX Runtime rejects, crashes on or silently gets wrong, and plain misfits."""
    x, past, heads = real(2, 3, 8), real(2, 2, 4, 4), {"num_heads": 2}
    attention = (x, real(8, 24), real(24))
    stacked = real(2, 2, 2, 4, 4)
    yield "without the bias", ms("Attention", *attention[:2], **heads)
    yield "the mask is", ms("Attention", *attention, flags(2, 1), **heads)
    yield "the mask is", ms("Attention", *attention, flags(1, 3), **heads)
    yield "int32", ms("Attention", *attention, flags(2, 3).astype(np.int64), **heads)
    yield "output present", ms("Attention", *attention, None, stacked, **heads)
    yield (
        "combined",
        ms("Attention", *attention, None, stacked, real(1, 1, 3, 7), outputs=(0, 1), **heads),
    )
    yield "do not split", ms("Attention", *attention, num_heads=3)
    mha = "MultiHeadAttention"
    yield "attention_bias is", ms(mha, x, x, x, None, None, real(2, 1, 1, 3), **heads)
    yield "attention_bias is", ms(mha, x, x, x, None, None, real(3, 3), **heads)
    yield "the mask is", ms(mha, x, x, x, None, int32([3, 3, 0, 0]), **heads)
    yield "ignores a past", ms(mha, x, x, x, None, None, None, past, past, **heads)
    yield "drops the bias", ms(mha, x, past, past, real(24), **heads)
    yield "same shape", ms(mha, x, past, real(2, 2, 4, 6), **heads)
    yield "misaligns", ms(mha, x, past, past, unidirectional=1, **heads)
    yield "num_heads is 2", ms(mha, x, past[:, :1], past[:, :1], **heads)
    yield "do not fit", ms(mha, x, x[:1], x[:1], **heads)
    yield "empty input", ms(mha, x[:0], x[:0], x[:0], **heads)
    yield "batch of one", grouped(2, 3, 4)
    yield "seqlens_k holds", grouped(1, 1, 4, last=[7])
    yield "multiple of 8", grouped(1, 3, 0, num_heads=16, kv_num_heads=8)
    ids, table = np.zeros((2, 3), np.int64), real(5, 2)
    yield "columns", ms("RotaryEmbedding", past, np.array([0]), real(5, 4), real(5, 4))
    yield "imply 2 heads", ms("RotaryEmbedding", x, ids, table, table, num_heads=1)
    yield "position_ids", ms("RotaryEmbedding", x, ids[:1], table, table)
    yield "outside the tables", ms("RotaryEmbedding", x, ids - 1, table, table)
    yield "skip is", ms("SkipLayerNormalization", x, real(2, 1, 8), real(8))
    yield "skip is", ms("SkipLayerNormalization", x[:1], x, real(8))
    yield "gamma", ms("SkipLayerNormalization", x, x, real(1, 8))
    yield "bias", ms("BiasGelu", x, real(1))
    yield "Gelu", ms("FusedGemm", real(2, 2), real(2, 2), activation="Gelu")
    yield (
        "word id -1",
        ms("EmbedLayerNormalization", int32([[-1]]), None, table, table, None, real(2), real(2)),
    )
    yield "cannot multiply", call("MatMul", x, real(7, 2))
    yield "channels", call("Conv", x, real(2, 2, 1))
    yield "spans 9", call("Conv", x, real(2, 3, 9))
    yield "strides", call("MaxPool", x, kernel_shape=[2], strides=[0])
    yield "perm", call("Transpose", x, perm=[0, 0, 1])


@pytest.mark.parametrize(("cause", "node"), list(refusals()))
def test_refuses_and_names_the_cause(cli, tmp_path, cause, node):
    write_model([node], tmp_path)
    assert cause in cli(*run_arguments(tmp_path), status=2).stderr
