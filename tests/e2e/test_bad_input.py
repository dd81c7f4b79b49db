"""Files that are no model, or that ask for too much, are refused at once and with their cause."""

import gzip
import io
import pickle
import resource
import struct
import zipfile

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from oracle import check_results, count_ops

X = {"x": np.float32([[1, -2], [3, 4]])}


def model_of(nodes, opset=17, declarations=""):
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": {opset}, "local": 1]>
        g (float[2, 2] x) => (float[2, 2] y) {declarations} {{ {nodes} }}""")


def zipped(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, "content")
    return content.getvalue()


def with_weight(dims, size):
    model = model_of("y = Add(x, w)")
    model.graph.initializer.add(name="w", data_type=1, dims=dims, raw_data=bytes(size))
    return model.SerializeToString()


def nested_ifs(depth):
    def field(number, payload):
        size, length = len(payload), b""
        while size >= 0x80:
            size, length = size >> 7, length + bytes([size & 0x7F | 0x80])
        return bytes([number << 3 | 2]) + length + bytes([size]) + payload

    # Built from bytes, because protobuf refuses to build messages this deep.
    def graph(index, inner):
        result = helper.make_tensor_value_info(f"y{index}", 1, [2, 2])
        rest = helper.make_graph([], f"g{index}", [], [result])
        if not inner:
            rest.node.append(helper.make_node("Neg", ["x"], [result.name]))
            return rest.SerializeToString()
        other = onnx.GraphProto.FromString(graph(-index - 1, None))
        node = helper.make_node("If", ["c"], [result.name], else_branch=other)
        branch = onnx.AttributeProto(name="then_branch", type=onnx.AttributeProto.GRAPH)
        attribute = field(5, branch.SerializeToString() + field(6, inner))
        return field(1, node.SerializeToString() + attribute) + rest.SerializeToString()

    body = None
    for index in range(depth + 1):
        body = graph(index, body)
    inputs = [helper.make_tensor_value_info(*port) for port in (("x", 1, [2, 2]), ("c", 9, []))]
    header = onnx.ModelProto(ir_version=8, opset_import=[helper.make_opsetid("", 17)])
    return header.SerializeToString() + field(
        7, body + onnx.GraphProto(input=inputs).SerializeToString()
    )


def function_tower(height, calls):
    model = model_of(f"y = local.F{height}(x)")
    for level in range(height + 1):
        callee = f"local.F{level - 1}" if level else "Neg"
        nodes = " ".join(f"v{call + 1} = {callee}(v{call})" for call in range(calls))
        model.functions.append(
            onnx.parser.parse_function(f"""<domain: "local", opset_import: ["": 17, "local": 1]>
                F{level} (v0) => (v{calls}) {{ {nodes} }}""")
        )
    return model.SerializeToString()


def huge_sparse_tensor():
    model = model_of("y = Add(x, w)")
    values, indices = numpy_helper.from_array(np.float32([1]), "w"), np.int64([0])
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [1 << 40])
    )
    return model.SerializeToString()


HEADER = b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}'
BAD_FILES = {
    "empty": (b"", "is empty"),
    "truncated": (with_weight([5000], 20000)[:9000], "truncated"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
    "html": (b"\n<!DOCTYPE html><html><body>Sign in</body></html>", "HTML page"),
    "torch": (zipped("archive/data.pkl"), "PyTorch checkpoint"),
    "old-torch": (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "PyTorch checkpoint"),
    "safetensors": (struct.pack("<Q", len(HEADER)) + HEADER + bytes(4), "safetensors"),
    "safetensors-like-onnx": (struct.pack("<Q", 264) + HEADER.ljust(268), "safetensors"),
    "ort": (b"\x14\0\0\0ORTM" + bytes(40), ".ort format"),
    "openvino": (b'<?xml version="1.0"?>\n<net name="m" version="11"></net>', "OpenVINO"),
    "gzip": (gzip.compress(b"model", mtime=0), "Unpack"),
    "text": (b"Entry not found", "text file"),
    "zeros": (bytes(5000), "not an ONNX model"),
    "short-tensor": (with_weight([2, 2], 12), "tensor 'w': it has 12 bytes"),
    "short-mapped-tensor": (with_weight([1 << 30], 20000), "tensor 'w': it has 20000 bytes"),
    "negative-size": (with_weight([-1], 4), "impossible"),
    "cycle": (model_of("t = Neg(y) y = Add(x, t)").SerializeToString(), "cycle"),
    "undefined": (model_of("y = Neg(z)").SerializeToString(), "undefined value 'z'"),
    "twice": (model_of("y = Neg(x) y = Abs(x)").SerializeToString(), "defined twice"),
    "operand-missing": (model_of("y = Add(x)").SerializeToString(), "lacks its input"),
    "deep-subgraphs": (nested_ifs(31), "nest more than 30"),
    "very-deep-subgraphs": (nested_ifs(500), "nest more than 30"),
    "exponential-functions": (function_tower(60, 2), "functions expand to"),
    "deep-functions": (function_tower(500, 1), "more than 100 deep"),
    "huge-sparse-tensor": (huge_sparse_tensor(), "limit"),
}


def cap_resources():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.fixture
def capped(cli, tmp_path):
    """capped(content, status) optimizes those bytes with 2 GiB of memory and 20 s of CPU."""

    def run(content, status=0):
        (tmp_path / "in.onnx").write_bytes(content)
        paths = tmp_path / "in.onnx", tmp_path / "out.onnx"
        return cli(*paths, "--threads", 2, status=status, preexec_fn=cap_resources)

    return run


@pytest.mark.parametrize("name", BAD_FILES)
def test_one_message_names_the_file_and_the_cause(capped, tmp_path, name):
    content, cause = BAD_FILES[name]
    message = " ".join(capped(content, status=2).stderr.split())
    assert message.count("in.onnx") == 1
    assert cause in message
    assert not (tmp_path / "out.onnx").exists()


def test_the_deepest_allowed_nesting_is_optimized(capped, tmp_path):
    # ONNX Runtime takes minutes to load this one, so onnx's own evaluator runs it.
    capped(nested_ifs(30))
    evaluator = ReferenceEvaluator(str(tmp_path / "out.onnx"))
    np.testing.assert_array_equal(evaluator.run(None, X | {"c": np.array(True)})[0], -X["x"])


EXPENSIVE = {
    "huge-tensor": """
        size = Constant <value_ints = [100000, 100000, 100]> ()
        ones = ConstantOfShape <value = float[1] {1}> (size)
        waves = Sin(ones)
        sum = ReduceSum <keepdims = 0> (waves)
        y = Add(x, sum)""",
    "huge-range": """
        zero = Constant <value_float = 0.0> ()
        one = Constant <value_float = 1.0> ()
        end = Constant <value_float = 1e13> ()
        all = Range(zero, end, one)
        sum = ReduceSum <keepdims = 0> (all)
        same = Identity(x)
        y = Add(same, sum)""",
    "endless-loop": """
        yes = Constant <value = bool {1}> ()
        start = Constant <value_float = 1.0> ()
        last = Loop("", yes, start) <body = b (int64 i, bool c, float v) => (bool d, float w) {
          d = Identity(c)
          w = Sin(v)
        }>
        same = Identity(x)
        y = Add(same, last)""",
}


@pytest.mark.parametrize("name", EXPENSIVE)
def test_what_is_too_costly_to_run_is_neither_folded_nor_called_verified(capped, tmp_path, name):
    result = capped(model_of(EXPENSIVE[name]).SerializeToString())
    assert "passed" not in result.stdout
    assert (tmp_path / "out.onnx").stat().st_size < 20000


RUN_BY_ONNX_RUNTIME = {
    "unsorted": model_of("y = Neg(t) t = Identity(u) u = Abs(x)"),
    "stale": model_of("u = Abs(x) t = Identity(u) y = Neg(t)", declarations="<float[7] u>"),
    "default-domain-norm": model_of(
        "t = Identity(x) y = SimplifiedLayerNormalization(t, w)", 14, "<float[2] w = {1, 2}>"
    ),
    "early-layer-norm": model_of(
        "t = Identity(x) y = LayerNormalization(t, w)", 12, "<float[2] w = {1, 2}>"
    ),
}


@pytest.mark.parametrize("name", RUN_BY_ONNX_RUNTIME)
def test_what_only_the_checker_objects_to_is_optimized(capped, tmp_path, name):
    capped(RUN_BY_ONNX_RUNTIME[name].SerializeToString())
    assert "Identity" not in count_ops(tmp_path / "out.onnx")
    check_results(tmp_path / "in.onnx", tmp_path / "out.onnx", [X])


def test_a_future_opset_passes_through_with_a_warning(capped, tmp_path):
    nodes = "t = Novelty(x) u = Identity(t) v = Transpose(u) y = Transpose(v)"
    assert "opset 99" in capped(model_of(nodes, 99).SerializeToString()).stderr
    assert count_ops(tmp_path / "out.onnx") == {"Novelty": 1, "Transpose": 2}


@pytest.mark.parametrize(
    ("feeds", "cause"),
    [
        ({"z": X["x"]}, "no input 'z'"),
        ({"x": np.ones((2, 3), np.float32)}, "[2,3]"),
        ({"x": np.ones(4, np.float32)}, "[4]"),
        ({"x": np.array([["a", "b"], ["c", "d"]])}, "string"),
    ],
    ids=["name", "size", "rank", "type"],
)
def test_a_wrong_feed_is_named(cli, tmp_path, feeds, cause):
    onnx.save(model_of("y = Neg(x)"), tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", **feeds)
    message = cli("m.onnx", "out.onnx", "--inputs", "in.npz", cwd=tmp_path, status=2).stderr
    assert "in.npz" in message
    assert cause in message


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_feeds_are_read_as_numpy_writes_them(cli, tmp_path, save):
    onnx.save(model_of("y = Neg(x)"), tmp_path / "m.onnx")
    save(tmp_path / "in.npz", x=np.asfortranarray(X["x"]).astype(">f4"))
    cli("run", "m.onnx", "--inputs", "in.npz", "--outputs", "out.npz", cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], -X["x"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(zipped("x.npy")[:30], "damaged"), (zipped("x.npy"), "not a NumPy"), (b"x,1", "np.savez")],
    ids=["truncated", "no-array", "text"],
)
def test_a_bad_feed_file_is_named(cli, tmp_path, content, cause):
    onnx.save(model_of("y = Neg(x)"), tmp_path / "m.onnx")
    (tmp_path / "in.npz").write_bytes(content)
    message = cli("m.onnx", "out.onnx", "--inputs", "in.npz", cwd=tmp_path, status=2).stderr
    assert "in.npz" in message
    assert cause in " ".join(message.split())
