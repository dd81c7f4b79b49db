"""What the engine keeps right whichever rule is at work, with ONNX Runtime as the judge."""

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import AS_DEPLOYED, CORPUS, FUSED_ATTENTION, all_nodes, check_results, count_ops


def save(folder, text, **weights):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>' + text
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    onnx.save(model, folder / "in.onnx")
    return folder / "in.onnx"


def whole_numbers(*dims):
    return np.random.default_rng(dims).integers(-9, 10, dims).astype(np.float32)


@pytest.mark.parametrize(
    ("layer", "x", "w"),
    [
        ("Gemm", (64, 8), (8, 32)),
        ("MatMul", (4, 16, 8), (8, 32)),
        ("Conv", (2, 4, 9, 9), (8, 4, 3, 3)),
    ],
)
def test_a_scale_stays_out_of_a_layer_before_a_floor(optimize, tmp_path, layer, x, w):
    original = save(
        tmp_path,
        f"""g (float{list(x)} x) => (float[{",".join("?" * len(x))}] y) <float tenth = {{0.1}}> {{
            h = {layer}(x, w)  s = Mul(h, tenth)  a = Abs(s)  y = Floor(a) }}""",
        w=whole_numbers(*w),
    )
    output = optimize(original, "--no-verify").model
    check_results(original, output, [{"x": whole_numbers(*x)}])


@pytest.mark.parametrize(("weight", "gamma", "x"), [(1e-3, 1e-4, 2e3), (100, 2e3, 1e-3)])
def test_float16_weights_do_not_leave_their_range(optimize, tmp_path, weight, gamma, x):
    original = save(
        tmp_path,
        """g (float16[1,4,3,3] x) => (float16[1,4,3,3] y) {
            c = Conv(x, w)  y = BatchNormalization(c, gamma, zeros, zeros, ones) }""",
        w=(whole_numbers(4, 4, 1, 1) * weight / 7).astype(np.float16),
        gamma=np.full(4, gamma, np.float16),
        zeros=np.zeros(4, np.float16),
        ones=np.ones(4, np.float16),
    )
    output = optimize(original, "--no-verify").model
    check_results(original, output, [{"x": (whole_numbers(1, 4, 3, 3) * x).astype(np.float16)}])


@pytest.mark.parametrize(
    "unfit",
    [
        """y = If(go) <then_branch = a () => (float[?,?,?] p) { p = MatMul(rows, w) },
                       else_branch = b () => (float[?,?,?] q) { q = Relu(rows) }>""",
        """y = Loop("", go, rows) <body = b (int64 i, bool c, float[?,?,?] v)
                => (bool on, float[?,?,?] p) { on = Not(c)  p = MatMul(rows, w) }>""",
        """y = If(go) <else_branch = b () => (float[?,?,?] q) { q = Relu(rows) },
            then_branch = a () => (float[?,?,?] p) { p = Scan(rows) <num_scan_inputs = 1,
                body = s (float[?,?] row) => (float[?,?] m) { m = MatMul(row, w) }> }>""",
        """all = Loop("", go) <body = b (int64 i, bool c) => (bool on, float[?,?,?] p) {
                on = Not(c)  p = MatMul(rows, w) }>
            sum = ReduceSum<keepdims = 0>(all)  y = Add(rows, sum)""",
    ],
    ids=["If", "Loop", "Scan in If", "collecting Loop"],
)
def test_a_subgraph_that_never_runs_still_loads(optimize, tmp_path, unfit):
    original = save(
        tmp_path,
        """g (float[n,12] x, bool go) => (float[?,?,?] y) <int64[2] rest = {-1, 4}> {
            n = Shape<end=1>(x)  dims = Concat<axis=0>(n, rest)  rows = Reshape(x, dims) """
        + unfit
        + "}",
        w=whole_numbers(5, 5),
    )
    feed = {"x": whole_numbers(2, 12), "go": np.array(False)}
    for flags in ([], ["--no-verify"]):
        check_results(original, optimize(original, *flags).model, [feed], AS_DEPLOYED)


@pytest.mark.parametrize(
    "nodes",
    [
        "l = Log(powers)  q = Div(l, ln2)  k = Floor(q)",
        "r = Range(zero, twenty, tenth)  m = Mul(r, ten)  k = Floor(m)",
        "h = Cast<to=10>(large)  s = Mul(h, h)  q = Div(s, h)  k = Cast<to=1>(q)",
    ],
)
def test_folding_leaves_to_the_runtime_what_it_computes_otherwise(optimize, tmp_path, nodes):
    original = save(
        tmp_path,
        """g (float[1] x) => (float[?] y) <float ln2 = {0.6931472}, float zero = {0},
            float twenty = {20}, float tenth = {0.1}, float ten = {10}, float large = {300}> {"""
        + nodes
        + "  y = Add(x, k) }",
        powers=2 ** np.arange(100, dtype=np.float32),
    )
    check_results(original, optimize(original).model, [{"x": np.zeros(1, np.float32)}])


@pytest.mark.parametrize("step", ["ThresholdedRelu<alpha = 0.7>(s)", "Shrink<lambd = 0.7>(s)"])
def test_a_scale_stays_before_a_threshold(optimize, tmp_path, step):
    original = save(
        tmp_path,
        f"""g (float[64,8] x) => (float[64,32] y) <float tenth = {{0.1}}> {{
            h = MatMul(x, w)  s = Mul(h, tenth)  y = {step} }}""",
        w=whole_numbers(8, 32),
    )
    check_results(original, optimize(original).model, [{"x": whole_numbers(64, 8)}])


def test_fractions_for_each_channel_are_no_trained_weights(optimize, tmp_path):
    original = save(
        tmp_path,
        """g (float[n,8] x) => (int64[n,1] y) {
            h = Gemm(x, w)  s = Mul(h, fractions)  y = ArgMax<axis = 1>(s) }""",
        w=whole_numbers(8, 12),
        fractions=1 / np.arange(3, 15, dtype=np.float32),
    )
    assert count_ops(optimize(original).model)["Mul"] == 1


def test_one_small_input_channel_keeps_a_float16_scale_out(optimize, tmp_path):
    w = np.ones((4, 2, 3, 3), np.float16)
    w[:, 1] = 3e-4
    original = save(
        tmp_path,
        "g (float16[1,2,3,3] x) => (float16[1,4,1,1] y) { c = Conv(x, w)  y = Mul(c, s) }",
        w=w,
        s=np.array(5e-4, np.float16),
    )
    assert count_ops(optimize(original).model)["Mul"] == 1


def test_each_reader_keeps_its_quantization_pair(optimize, tmp_path):
    original = save(
        tmp_path,
        """g (float[n] x) => (float[n] y) <float step = {0.1}> {
            p = QuantizeLinear(x, step)  a = DequantizeLinear(p, step)
            q = QuantizeLinear(x, step)  b = DequantizeLinear(q, step)
            e = Exp(a)  y = Add(e, b) }""",
    )
    ops = count_ops(optimize(original).model)
    assert (ops["QuantizeLinear"], ops["DequantizeLinear"]) == (2, 2)


def test_the_standard_target_adds_nothing_to_an_imported_domain(optimize, tmp_path):
    original = save(
        tmp_path,
        """g (float[2,3,4] x, float[2,4,4] z) => (float[2,3,4] y) <float third = {0.3}> {
            g = com.microsoft.Gelu(x)  b = Add(g, bias)  h = com.microsoft.Gelu(b)
            m = MatMul(h, z)  s = Mul(m, third)  t = Sigmoid(s)  y = Mul(s, t) }""",
        bias=whole_numbers(4),
    )
    assert count_ops(optimize(original, "--target", "onnx").model) == count_ops(original)


@pytest.mark.parametrize(("change", "copies"), [(0, 1), (1, 2)])
@pytest.mark.parametrize("flags", [(), ("--target", "onnx", "--max-growth", "unlimited")])
def test_a_tied_embedding_is_stored_once(optimize, tmp_path, flags, change, copies):
    table = np.random.default_rng(0).standard_normal((700, 48), np.float32)
    head = table.T.copy()
    head[-1, -1] += change
    original = save(
        tmp_path,
        """g (int64[b,s] ids) => (float[b,s,700] y) {
            x = Gather(table, ids)  h = Tanh(x)  y = MatMul(h, head) }""",
        table=table,
        head=head,
    )
    output = optimize(original, *flags).model
    assert output.stat().st_size // table.nbytes == copies
    assert count_ops(output)["MatMul"] == 1
    check_results(original, output, [{"ids": np.array([[0, 699, 5]])}], AS_DEPLOYED)


def tied_decoder(folder, words=8192, ids="b,s", state="float[b,1,4] state", use="Add(x, state)"):
    table = np.random.default_rng(0).standard_normal((words, 4), np.float32)
    text = f"""g (int64[{ids}] ids, {state}) => (float[{ids},{words}] y) {{
        x = Gather(table, ids)  h = {use}  y = MatMul(h, head) }}"""
    return save(folder, text, table=table, head=table.T.copy())


def test_a_decoders_tied_head_is_not_packed_for_a_single_token(optimize, tmp_path):
    original = tied_decoder(tmp_path)
    result = optimize(original, "--max-growth", "unlimited")
    assert result.model.stat().st_size < 0.55 * original.stat().st_size
    assert "No input took" not in result.stdout
    model = onnx.shape_inference.infer_shapes(onnx.load(result.model))
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in model.graph.value_info}
    ranks |= {tensor.name: len(tensor.dims) for tensor in model.graph.initializer}
    (choice,) = (node for node in model.graph.node if node.op_type == "If")
    weights = {way.g.name: ranks[way.g.node[0].input[1]] for way in choice.attribute}
    assert weights == {"one_row": 3, "many_rows": 2}
    feeds = [
        {"ids": np.array(ids), "state": np.ones((len(ids), 1, 4), np.float32)}
        for ids in ([[7]], [[0, 8191, -1]], [[3], [4]])
    ]
    check_results(original, result.model, feeds, AS_DEPLOYED)
    assert count_ops(optimize(result.model).model) == count_ops(result.model)


@pytest.mark.parametrize(("precision", "size"), [("float16", 0.55), ("int8", 0.8)])
def test_an_unpacked_head_is_rounded_in_a_later_run(optimize, tmp_path, precision, size):
    first = optimize(tied_decoder(tmp_path)).model
    rounded = optimize(first, "--precision", precision)
    assert rounded.report["verification"]["status"] == "passed"
    assert rounded.model.stat().st_size < size * first.stat().st_size


def test_a_tied_head_for_one_token_alone_needs_no_if(optimize, tmp_path):
    output = optimize(tied_decoder(tmp_path, ids="1,1", state="float[1,1,4] state")).model
    assert count_ops(output)["If"] == 0
    assert [1, 4, 8192] in [tensor.dims for tensor in onnx.load(output).graph.initializer]


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        pytest.param({"words": 8000}, [], id="few words"),
        pytest.param({"ids": "2,3", "state": "float[2,1,4] state"}, [], id="always many rows"),
        pytest.param({"state": "int64[b] other", "use": "Tanh(x)"}, [], id="no cache"),
        pytest.param({}, ["--target", "onnxruntime-cuda"], id="another target"),
        pytest.param({}, ["--precision", "float16"], id="to be rounded"),
    ],
)
def test_other_tied_heads_keep_the_table(optimize, tmp_path, change, flags):
    output = optimize(tied_decoder(tmp_path, **change), *flags).model
    assert count_ops(output)["If"] == 0
    table = [change.get("words", 8192), 4]
    assert table in [tensor.dims for tensor in onnx.load(output).graph.initializer]


def test_a_branch_may_join_an_empty_part_of_other_sizes(optimize, tmp_path):
    original = save(
        tmp_path,
        """g (float[n,4] x, float[p,q] past, bool go) => (float[?,?] y) {
            y = If(go) <then_branch = a () => (float[?,?] j) { j = Concat<axis=0>(past, x) },
                        else_branch = b () => (float[?,?] r) { r = Neg(x) }> }""",
    )
    feed = {"x": whole_numbers(2, 4), "past": np.zeros((0, 0), np.float32), "go": np.array(True)}
    output = optimize(original, "--input-shape", "past:0,0", "--no-verify").model
    check_results(original, output, [feed], AS_DEPLOYED)


def test_new_nodes_are_named_after_their_module(optimize):
    nodes = list(all_nodes(optimize(CORPUS["bert_eager_torchscript"].model, "--no-verify").model))
    names = [node.name for node in nodes]
    assert all(names)
    assert len(set(names)) == len(names)
    fused = [node.name for node in nodes if node.op_type in FUSED_ATTENTION]
    assert fused
    assert all("/attention/self/" in name for name in fused)
