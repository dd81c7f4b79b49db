"""`onnx-opt run` against ONNX Runtime, on what ONNX's own operator tests leave out."""

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import CORPUS, TRAPS, count_ops, mismatch, open_session

RANDOM_OPERATORS = {"RandomNormalLike", "RandomUniform"}
MODELS = {
    name: case
    for name, case in (CORPUS | TRAPS).items()
    if case.facts.get("run", True) and not RANDOM_OPERATORS & set(count_ops(case.model))
}


def check_against_onnxruntime(cli, model, feeds, folder, tolerance=None):
    np.savez(folder / "in.npz", **feeds)
    cli("run", model, "--inputs", folder / "in.npz", "--outputs", folder / "out.npz")
    session = open_session(model)
    actual = np.load(folder / "out.npz")
    for port, want in zip(session.get_outputs(), session.run(None, feeds), strict=True):
        assert mismatch(want, actual[port.name], tolerance) is None, port.name


@pytest.mark.parametrize("name", MODELS)
def test_model(cli, tmp_path, name):
    case = MODELS[name]
    check_against_onnxruntime(
        cli, case.model, case.feeds()[-1], tmp_path, case.facts.get("tolerance")
    )


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{','.join(map(str, values))}}}>() "


def floats(name, *values):
    return f"{name} = Constant<value = float[{len(values)}] {{{','.join(map(str, values))}}}>() "


IMAGE = "float[2,3,5,7] x"
CUBE = "float[3,4,5] x"
SEQUENCES = "float[5,3,4] x, float[2,{0},4] w, float[2,{0},6] r, float[2,{1}] b, float[2,3,6] h"
LENGTHS = "n = Constant<value = int32[3] {5,2,3}>() "
BOTH_WAYS = 'hidden_size=6, direction="bidirectional"'

# Opset, inputs and nodes. Every value whose name starts with y is compared.
GRAPHS = [
    # Arguments that later opsets moved from attributes to inputs, and meanings that changed.
    (7, CUBE, "y = Slice<starts=[1,-4], ends=[100,-1], axes=[0,2]>(x)"),
    (7, CUBE, "y1, y2 = Split<axis=2, split=[1,4]>(x)"),
    (7, CUBE, "t = Unsqueeze<axes=[4,0]>(x) y1 = Squeeze<axes=[0]>(t) y2 = Squeeze(t)"),
    (7, CUBE, "y = Pad<pads=[0,1,-1,2,0,1], value=1.5>(x)"),
    (7, CUBE, 'y = Pad<pads=[0,1,2,2,0,3], mode="reflect">(x)'),
    (7, CUBE, "y1 = Clip<min=-0.5>(x) y2 = Clip<min=-0.5, max=0.25>(x)"),
    (7, CUBE, "y1, y2 = TopK<k=2, axis=1>(x)"),
    (7, CUBE, "y1 = Hardmax(x) y2 = Softmax(x) y3 = LogSoftmax<axis=0>(x)"),
    (7, CUBE, "y = Dropout<ratio=0.3>(x)"),
    (7, CUBE, "y1 = ReduceSum<axes=[0,2], keepdims=0>(x) y2 = ReduceLogSumExp<axes=[1]>(x)"),
    (7, IMAGE, "y = Upsample<scales=[1.0,1.0,2.0,1.5]>(x)"),
    (9, IMAGE, floats("s", 1, 1, 2, 1.5) + 'y = Upsample<mode="linear">(x, s)'),
    (10, IMAGE, floats("s", 1, 1, 0.6, 2.5) + 'y1 = Resize(x, s) y2 = Resize<mode="linear">(x, s)'),
    (11, IMAGE, "y = DepthToSpace<blocksize=1>(x)"),
    # Corners of slicing and padding.
    (13, CUBE, ints("a", -1) + ints("b", -(2**63) + 1) + "y = Slice(x, a, b, a, a)"),
    (13, CUBE, ints("a", -1) + ints("b", 2**63 - 1) + "y = Slice(x, a, b, a, a)"),
    (13, CUBE, ints("a", 1) + ints("b", 2**63 - 1) + "y = Slice(x, a, b, a, b)"),
    (13, CUBE, ints("p", 0, -1, 2, 1, 2, -2) + 'y = Pad<mode="edge">(x, p)'),
    (13, CUBE, ints("p", 0, 0, -1, 0, 0, 2) + 'y = Pad<mode="reflect">(x, p)'),
    (13, "float[2,0] x, float[2,3] z", "y1 = Concat<axis=1>(x, z, x) y2 = ReduceMax<axes=[1]>(x)"),
    (13, CUBE, ints("r", 2, 1, 3) + "y = Tile(x, r)"),
    # Types that are widened.
    (14, "int8[4,5] x, int8[5] z", "y1 = Mul(x, z) y2 = Abs(x) y3 = Relu(x) y4 = Sub(x, z)"),
    (14, "int32[4,5] x", "y1 = ArgMax(x) y2 = ReduceMean(x) y3 = ReduceL2(x) y4 = Sign(x)"),
    (14, "int32[4,5] x", ints("k", 3) + "y1, y2 = TopK<largest=0>(x, k) "
        "n = Cast<to=3>(x) y3, y4 = Unique(n)"),
    (14, "float16[4,5] x, float[5] z", "y1 = Tanh(x) t = Abs(x) y2 = Pow(t, z)"),
    (14, "double[4,5] x, double[5,2] z", "t = MatMul(x, z) y = Sigmoid(t)"),
    (14, "bool[4,5] x, bool[5] z", "y1 = Equal(x, z) y2 = NonZero(x) y3 = Cast<to=1>(x)"),
    # Products.
    (12, "float[2,3,4] x, float[4,5] z, float[5,2] w", 'y = Einsum<equation="bij,jk,kb->ib">(x,z,w)'),
    (12, "float[2,1,3,4] x, float[1,5,4,2] z", 'y = Einsum<equation="...ij,...jk">(x, z)'),
    (12, "float[3,3,2] x, float[4] z", 'y = Einsum<equation="iij,k->kj">(x, z)'),
    (10, "uint8[2,3,600] x, uint8[600,4] w, uint8 a, uint8[4] b", "y = MatMulInteger(x, w, a, b)"),
    (10, "uint8[1,4,6,5] x, uint8[6,2,3,3] w, uint8 a",
     "y = ConvInteger<group=2, pads=[1,1,1,1], strides=[2,1]>(x, w, a)"),
    (11, CUBE, "y1, y2, y3 = DynamicQuantizeLinear(x)"),
    # Recurrent layers in both directions, with sequences of different lengths.
    (14, SEQUENCES.format(6, 12), LENGTHS + f"y1, y2 = RNN<{BOTH_WAYS}>(x, w, r, b, n, h)"),
    (14, SEQUENCES.format(18, 36), LENGTHS + f"y1, y2 = GRU<{BOTH_WAYS}>(x, w, r, b, n, h)"),
    (14, SEQUENCES.format(18, 36), f"y = GRU<{BOTH_WAYS}, linear_before_reset=1, clip=0.5>(x,w,r,b)"),
    (14, SEQUENCES.format(24, 48) + ", float[2,18] p",
     LENGTHS + f"y1, y2, y3 = LSTM<{BOTH_WAYS}>(x, w, r, b, n, h, h, p)"),
    (7, SEQUENCES.format(24, 48), f"y = LSTM<{BOTH_WAYS}, input_forget=1, clip=0.7>(x, w, r, b)"),
    # Sampling and signals.
    (13, IMAGE, ints("s", 2, 3, 5, 7) + "m, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) "
     "y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(m, i, s)"),
    (10, IMAGE, ints("n", 1) + "r = Constant<value = float[1,4] {0.5,1,6,3.5}>() "
     "y = RoiAlign<output_height=2, output_width=3>(x, r, n)"),
    (17, "float[2,50,1] x, float[12] w", "s = Constant<value = int64 {5}>() y = STFT(x, s, w)"),
    (17, "float[2,7,3,2] x", "y1 = DFT(x) y2 = DFT<axis=2, inverse=1>(x)"),
    # Sequences and loops.
    (13, CUBE, ("s = SplitToSequence<axis=1, keepdims=0>(x) t = SequenceErase(s) y1 = SequenceLength(t) "
     "y2 = ConcatFromSequence<axis=-1, new_axis=1>(t)")),
    (13, CUBE, ("n = Constant<value = int64 {3}>() c = Constant<value = bool {1}>() "
     "y1, y2 = Loop(n, c, x) <body = b (int64 i, bool go, float[3,4,5] a) => "
     "(bool on, float[3,4,5] sum, float[4,5] row) "
     "{ on = Identity(go) sum = Add(a, x) row = Gather(sum, i) }>")),
]  # fmt: skip
GRAPHS += [
    (19, IMAGE, floats("s", 1, 1, 0.6, 2) + ints("n", 2, 3, 8, 3) +
     f'y1 = Resize<{settings}>(x, "", s) y2 = Resize<{settings}>(x, "", "", n)')
    for mode in ("nearest", "linear", "cubic")
    for alignment in ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    for settings in [f'mode="{mode}", coordinate_transformation_mode="{alignment}"']
]  # fmt: skip
GRAPHS += [
    (16, IMAGE + ", float[2,4,6,2] g",
     f'y1 = GridSample<{settings}>(x, g) y2 = GridSample<{settings}, align_corners=1>(x, g)')
    for mode in ("bilinear", "nearest")
    for padding in ("zeros", "border", "reflection")
    for settings in [f'mode="{mode}", padding_mode="{padding}"']
]  # fmt: skip


def random_feed(port, rng):
    declared = port.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
    shape = [axis.dim_value for axis in declared.shape.dim]
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape)).astype(dtype)
    return np.asarray(
        rng.integers(-100, 100, shape) if dtype.kind != "b" else rng.integers(0, 2, shape)
    ).astype(dtype)


@pytest.mark.parametrize(("opset", "inputs", "nodes"), GRAPHS)
def test_graph(cli, tmp_path, opset, inputs, nodes):
    header = f'<ir_version: 9, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(f"{header} g ({inputs}) => () {{ {nodes} }}")
    names = [name for node in model.graph.node for name in node.output if name.startswith("y")]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    onnx.save(model, tmp_path / "model.onnx")
    rng = np.random.default_rng(0)
    feeds = {port.name: random_feed(port, rng) for port in model.graph.input}
    check_against_onnxruntime(cli, tmp_path / "model.onnx", feeds, tmp_path)
