"""--precision, measured in ONNX Runtime on feeds that the program has not seen."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from onnx import TensorProto, numpy_helper
from oracle import AS_DEPLOYED, CORPUS, all_nodes, check_results, count_ops, open_session


def error_of(original, lowered, feeds):
    def centered(x):
        x = x.astype(np.float64)
        return x - x.mean(-1, keepdims=True) if x.shape[-1] > 2 else x

    session = open_session(lowered, AS_DEPLOYED)
    halves = {port.name for port in session.get_inputs() if port.type == "tensor(float16)"}
    given = {name: x.astype(np.float16) if name in halves else x for name, x in feeds.items()}
    want = centered(open_session(original).run(None, feeds)[0])
    return np.linalg.norm(centered(session.run(None, given)[0]) - want) / np.linalg.norm(want)


def normal(*dims, seed=0):
    return np.random.default_rng(seed).standard_normal(dims, np.float32)


def matrices(*names, size=64):
    return {name: normal(size, size, seed=seed) / 8 for seed, name in enumerate(names, 100)}


def save(folder, text, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> g {text}')
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def samples(folder, make, count=4):
    (folder / "samples").mkdir()
    for seed in range(1, count + 1):
        np.savez(folder / f"samples/{seed}.npz", **make(seed))
    return "--inputs", folder / "samples"


def rows(seed=0):
    return {"x": normal(16, 64, seed=seed)}


def kept(result, reason):
    return [node["node"] for node in result.report["precision"]["kept"] if node["reason"] == reason]


def stored_bytes(model, element):
    tensors = onnx.load(model).graph.initializer
    return sum(len(tensor.raw_data) for tensor in tensors if tensor.data_type == element)


ROWS = "(float[N,64] x) => (float[N,64] y)"
LAYERS = ROWS + "{ a = MatMul(x, u)  b = Relu(a)  c = Gemm<transB=1>(b, v, bias)  y = Softmax(c) }"


@pytest.fixture
def layers(tmp_path):
    return save(tmp_path, LAYERS, bias=normal(64), **matrices("u", "v"))


@pytest.mark.parametrize(("precision", "size"), [("float16", 0.55), ("int8", 0.35), ("int4", 0.25)])
@pytest.mark.parametrize("target", ["onnxruntime", "onnxruntime-cpu", "onnx"])
def test_keeps_the_budget_and_shrinks(optimize, layers, precision, size, target):
    result = optimize(layers, "--precision", precision, "--target", target)
    report = result.report["precision"]
    onnx.checker.check_model(result.model, full_check=True)
    assert 0 < error_of(layers, result.model, rows()) <= report["max_error"]
    assert 0 < report["error"] <= report["max_error"]
    assert report["top_agreement"] > 0.6
    assert result.model.stat().st_size < size * layers.stat().st_size
    assert target != "onnx" or {node.domain for node in all_nodes(result.model)} == {""}
    assert f"rounded to {precision}" in result.stdout
    assert "on generated inputs" in result.stdout
    assert "verified" not in result.stdout


@pytest.mark.parametrize("precision", ["float16", "int8", "int4"])
@pytest.mark.parametrize("name", ["distilbert", "gpt2_past"])
def test_transformers_keep_their_fusions(optimize, name, precision):
    case = CORPUS[name]
    result = optimize(case.model, "--precision", precision, "--require", "attention")
    assert result.report["precision"]["converted_nodes"] > 4
    error = error_of(case.model, result.model, case.feeds()[0])
    assert error <= result.report["precision"]["max_error"]


@pytest.mark.parametrize(
    "name", sorted(set(CORPUS) - {"bert_fp16", "bert_qdq", "time_embedding_qdq"})
)
def test_the_corpus_converts_to_float16(optimize, name):
    case = CORPUS[name]
    result = optimize(case.model, "--precision", "float16", "--no-verify")
    assert result.report["precision"]["converted_nodes"] > 0
    assert error_of(case.model, result.model, case.feeds()[0]) <= 0.01


@pytest.mark.parametrize("precision", ["float16", "int8", "int4"])
def test_an_old_runtime_keeps_the_budget_too(optimize, old_runtime, precision):
    case = CORPUS["gpt2_past"]
    result = optimize(case.model, "--precision", precision)
    ((got, *_),) = old_runtime.run(result.model, case.feeds()[:1])
    want = open_session(case.model).run(None, case.feeds()[0])[0]
    assert (
        np.linalg.norm(got - want) / np.linalg.norm(want) <= result.report["precision"]["max_error"]
    )


def test_float16_casts_only_at_the_ends_unless_they_are_converted(optimize, layers):
    assert count_ops(optimize(layers, "--precision", "float16").model)["Cast"] == 2
    result = optimize(layers, "--precision", "float16", "--convert-io")
    assert count_ops(result.model)["Cast"] == 0
    assert open_session(result.model).get_outputs()[0].type == "tensor(float16)"
    assert error_of(layers, result.model, rows()) < 0.01


def test_float16_leaves_a_region_that_would_overflow(optimize, tmp_path):
    text = (
        ROWS
        + """{ a = MatMul(x, u)  huge = Exp(a)  sum = Add(huge, x)  size = Abs(sum)
        back = Log(size)  y = MatMul(back, v) }"""
    )
    weights = matrices("u", "v")
    model = save(tmp_path, text, u=weights["u"] * 4, v=weights["v"])
    result = optimize(model, "--precision", "float16", *samples(tmp_path, rows))
    assert kept(result, "range") == ["huge", "sum", "size", "back"]
    assert count_ops(result.model)["Cast"] <= 4
    assert "out of float16's range" in result.stdout


def test_float16_clamps_a_mask_and_leaves_positions_alone(optimize, tmp_path):
    text = """(float[N,64] x, bool[N,64] hidden, int64[N,1] position) => (float[N,64] y)
        <float fill = {-3.4e38}, float zero = {0}> {
        angle = Cast<to=1>(position)  wave = Sin(angle)  a = Add(x, wave)  s = MatMul(a, u)
        mask = Where(hidden, fill, zero)  masked = Add(s, mask)  y = Softmax(masked) }"""
    model = save(tmp_path, text, **matrices("u"))
    result = optimize(model, "--precision", "float16")
    far = rows() | {"position": np.arange(70_000, 70_016)[:, None], "hidden": normal(16, 64) > 0}
    assert error_of(model, result.model, far) < 0.01
    all_hidden = far | {"hidden": np.ones((16, 64), bool)}
    assert np.isfinite(open_session(result.model).run(None, all_hidden)[0]).all()
    assert kept(result, "range") == []


@pytest.mark.parametrize(
    "nodes",
    [
        "b = Sigmoid(a)  y = Mul(b, huge)",
        "y = Add(a, time)",
        "s = Div(time, huge)  y = Add(a, s)",
        "s = Add(a, time)  late = Greater(s, huge)  y = Where(late, a, x)",
        "s = Add(a, time)  all = Shape<start=1>(s)  y, places = TopK(s, all)",
        "s = Add(a, time)  d = Cast<to=7>(s)  y = Cast<to=1>(d)",
        """t = ReduceMax<keepdims=0>(a)  u0 = ReduceMin<keepdims=0>(a)  c = Less(u0, t)
        y = If(c) <then_branch = p () => (float[?,?] s) { s = Add(a, time) },
                   else_branch = q () => (float[?,?] r) { r = Neg(a) }>""",
    ],
)
def test_float16_takes_no_data_for_a_mask(optimize, tmp_path, nodes):
    text = f"""(float[N,64] x, float[N,1] time) => (float[N,64] y) <float huge = {{1e9}}>
        {{ a = MatMul(x, u)  {nodes} }}"""
    model = save(tmp_path, text, **matrices("u"))

    def timed(seed):
        return rows(seed) | {"time": np.full((16, 1), 1.7e9, np.float32)}

    result = optimize(model, "--precision", "float16", *samples(tmp_path, timed))
    check_results(model, result.model, [timed(0)], tolerance=0.01)
    assert {"y", "s"} & set(kept(result, "range"))
    assert kept(result, "budget") == []


def test_float16_takes_one_fill_as_a_mask_and_as_data(optimize, tmp_path):
    text = """(float[N,64] x, bool[N,64] hidden) => (float[N,64] y, float[N,64] z)
        <float fill = {-3.4e38}, float heat = {3}> { a = MatMul(x, u)  m = Where(hidden, fill, a)
        cooled = Div(m, heat)  y = Softmax(cooled)  z = Where(hidden, fill, x) }"""
    result = optimize(save(tmp_path, text, **matrices("u")), "--precision", "float16")
    assert kept(result, "range") == ["z"]


def test_the_error_leaves_out_the_4_bit_layers_of_the_input(optimize, layers):
    first = optimize(layers, "--precision", "int4", "--max-error", "5").model
    assert optimize(first, "--precision", "int8").report["precision"]["error"] == 0


@pytest.mark.parametrize("target", ["onnxruntime", "onnx"])
def test_float16_leaves_a_scatter_that_sums(optimize, tmp_path, target):
    text = """(float[N,64] x, int64[N,64] places) => (float[N,64] y)
        { a = MatMul(x, u)  y = ScatterElements<reduction="add">(x, places, a) }"""
    model = save(tmp_path, text, **matrices("u"))
    result = optimize(model, "--precision", "float16", "--target", target)
    assert kept(result, "unsupported") == ["y"]
    assert error_of(model, result.model, rows() | {"places": np.ones((16, 64), np.int64)}) < 0.01


def test_float16_reaches_branches_and_loops(optimize, tmp_path):
    text = """(float[N,64] x, bool c) => (float[N,64] y) <int64 trips = {3}> {
        a = MatMul(x, u)
        b = If(c) <then_branch = t () => (float[N,64] p) { p = MatMul(a, v) },
                   else_branch = e () => (float[N,64] q) { q = MatMul(a, w) }>
        y = Loop(trips, "", b) <body = l (int64 i, bool go, float[N,64] s) => (bool on, float[N,64] r) {
            on = Identity(go)  m = MatMul(s, z)  r = Tanh(m) }> }"""
    model = save(tmp_path, text, **matrices("u", "v", "w", "z"))
    one_way = samples(tmp_path, lambda seed: rows(seed) | {"c": np.array(True)})
    result = optimize(model, "--precision", "float16", *one_way)
    onnx.checker.check_model(result.model, full_check=True)
    assert count_ops(result.model)["Cast"] == 2
    assert result.report["precision"]["unmeasured_nodes"] == 1
    for branch in (True, False):
        assert error_of(model, result.model, rows() | {"c": np.array(branch)}) < 0.01


def test_float16_restores_the_nodes_that_break_the_budget(optimize, tmp_path):
    text = (
        ROWS
        + """<float offset = {2000}> { a = MatMul(x, u)  b = Tanh(a)  high = Add(b, offset)
        wave = Sin(high)  c = MatMul(wave, v)  d = Tanh(c)  y = MatMul(d, w) }"""
    )
    model = save(tmp_path, text, **matrices("u", "v", "w"))
    result = optimize(model, "--precision", "float16", *samples(tmp_path, rows))
    assert "wave" in kept(result, "budget")
    assert stored_bytes(result.model, TensorProto.FLOAT16) >= 2 * 2 * 64 * 64
    assert result.report["precision"]["feeds"] == 1
    assert error_of(model, result.model, rows()) < 0.01


def test_a_budget_out_of_reach_writes_nothing(optimize, layers):
    result = optimize(layers, "--precision", "float16", "--max-error", "1e-9", status=1)
    assert "the best float16 model has an error of" in result.stderr
    assert not result.model.exists()


def test_huge_results_have_an_error_too(optimize, tmp_path):
    text = ROWS + "<float lift = {32}> { a = MatMul(x, u)  b = Add(a, lift)  y = Exp(b) }"
    model = save(tmp_path, text, **matrices("u"))
    optimize(model, "--precision", "int4", "--max-error", "0.001", status=1)


@pytest.mark.parametrize("precision", ["float16", "int8", "int4"])
def test_every_sample_has_to_keep_the_budget(optimize, tmp_path, precision):
    basis = np.linalg.qr(normal(64, 64))[0]
    model = save(tmp_path, ROWS + "{ y = MatMul(x, u) }", u=basis[:, :32] @ basis[:, :32].T)

    def all_but_the_last_cancel(seed):
        hard = normal(16, 32, seed=seed) @ basis[:, 32:].T + rows(seed)["x"] / 1e4
        return rows(seed) if seed == 4 else {"x": hard}

    flags = samples(tmp_path, all_but_the_last_cancel)
    assert "--max-error" in optimize(model, "--precision", precision, *flags, status=1).stderr


def test_results_that_show_no_error_are_not_taken_for_right(optimize, tmp_path):
    text = ROWS + "<float least = {1000}> { a = Sub(x, least)  b = Log(a)  y = MatMul(b, u) }"
    model = save(tmp_path, text, **matrices("u"))
    for flags in ((), samples(tmp_path, lambda _: {"x": normal(0, 64)})):
        result = optimize(model, "--precision", "int4", *flags, status=2)
        assert "no error can be measured" in result.stderr

    with_another = text.replace("] y)", "] y, float[N,64] a)")
    result = optimize(save(tmp_path, with_another, **matrices("u")), "--precision", "int4")
    assert "the error was not measured on y" in result.stderr


def test_int4_counts_the_rounding_of_activations_in_the_runtime(optimize, tmp_path):
    weight = matrices("u")["u"]
    weight[::32] = 0
    model = save(tmp_path, ROWS + "{ y = MatMul(x, u) }", u=weight)

    def spiky(seed):
        return {"x": rows(seed)["x"] + 3000 * (np.arange(64) % 32 == 0).astype(np.float32)}

    flags = ("--max-error", "100", *samples(tmp_path, spiky))
    result = optimize(model, "--precision", "int4", *flags)
    in_runtime = error_of(model, result.model, spiky(4))
    assert result.report["precision"]["error"] == pytest.approx(in_runtime, rel=0.02)


def test_int4_gives_8_bits_to_a_weight_that_blocks_would_enlarge(optimize, tmp_path):
    text = "(float[N,3] x) => (float[N,256] y) { y = MatMul(x, u) }"
    model = save(tmp_path, text, u=normal(3, 256))
    result = optimize(model, "--precision", "int4")
    assert count_ops(result.model)["MatMulNBits"] == 0
    assert result.model.stat().st_size < model.stat().st_size


def test_int8_rows_do_not_depend_on_their_batch_or_on_vnni(optimize, layers):
    result = optimize(layers, "--precision", "int8")
    session, x = open_session(result.model, AS_DEPLOYED), rows()["x"]
    mixed = session.run(None, {"x": np.vstack([x, 1000 * x, 0 * x])})[0]
    np.testing.assert_allclose(mixed[:16], session.run(None, {"x": x})[0], rtol=1e-5)
    assert np.isfinite(mixed).all()
    assert session.run(None, {"x": x[:0]})[0].shape == (0, 64)
    tensors = map(numpy_helper.to_array, onnx.load(result.model).graph.initializer)
    u, v = (codes.astype(int) for codes in tensors if codes.dtype == np.int8)
    for codes in (u, v.T):
        assert np.abs(codes[1:] + codes[:-1]).max() <= 128


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_a_tied_embedding_is_stored_once(optimize, tmp_path, precision):
    text = """(int64[N] ids) => (float[N,400] logits) {
        e = Gather(table, ids)  h = MatMul(e, u)  t = Tanh(h)  logits = MatMul(t, head) }"""
    table = normal(400, 64)
    model = save(tmp_path, text, table=table, head=table.T.copy(), **matrices("u"))
    result = optimize(model, "--precision", precision)
    assert stored_bytes(result.model, TensorProto.INT8) <= table.size + 64 * 64
    assert stored_bytes(result.model, TensorProto.FLOAT) < table.size
    assert error_of(model, result.model, {"ids": np.arange(200)}) < 0.15


def test_int4_gives_sensitive_layers_8_bits(optimize, tmp_path):
    text = (
        ROWS + """{ a = MatMul(x, u)  b = Tanh(a)  c = MatMul(x, v)  d = Tanh(c)  y = Add(b, d) }"""
    )
    weights = matrices("u", "v")
    model = save(tmp_path, text, u=weights["u"], v=weights["v"] / 20)
    result = optimize(model, "--precision", "int4", "--max-error", "0.04")
    assert kept(result, "sensitive") == ["a"]
    assert count_ops(result.model)["MatMulNBits"] == 1
    assert error_of(model, result.model, rows()) < 0.04


def test_sensitive_layers_are_found_by_their_role(optimize, tmp_path):
    blocks = "".join(
        f"""k{i} = MatMul(h{i}, key{i})  v{i} = MatMul(h{i}, value{i})  a{i} = Tanh(k{i})
            b{i} = Tanh(v{i})  h{i + 1} = Sum(h{i}, a{i}, b{i}) """
        for i in range(12)
    )
    weights = matrices(*(f"{role}{i}" for role in ("key", "value") for i in range(12)))
    weights = {name: w / (100 if "key" in name else 2) for name, w in weights.items()}
    text = f"{ROWS} {{ h0 = Relu(x)  {blocks}  y = Neg(h12) }}"
    result = optimize(save(tmp_path, text, **weights), "--precision=int4", "--max-error=0.05")
    sensitive = kept(result, "sensitive")
    assert len(sensitive) > 3
    assert all(name.startswith("v") for name in sensitive)


def uneven_rows(seed=0):
    return {"x": rows(seed)["x"] * np.where(np.arange(64) == 5, 30, 1).astype(np.float32)}


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_a_channel_of_outliers_is_evened_out(optimize, tmp_path, precision):
    text = ROWS + "{ a = MatMul(x, u)  b = Gemm<transB=1>(x, v)  y = Max(a, b) }"
    weights = matrices("u", "v")
    weights["u"][5] /= 30
    weights["v"][:, 5] /= 30
    model = save(tmp_path, text, **weights)
    result = optimize(model, "--precision", precision, *samples(tmp_path, uneven_rows))
    assert result.report["precision"]["kept"] == []
    assert error_of(model, result.model, uneven_rows()) < {"int8": 0.1, "int4": 0.2}[precision]
    assert sum("x" in node.input for node in all_nodes(result.model)) == 1


def test_even_channels_are_left_as_they_are(optimize, layers, tmp_path):
    result = optimize(layers, "--precision", "int4", *samples(tmp_path, rows))
    assert [node.op_type for node in all_nodes(result.model) if "x" in node.input] == [
        "MatMulNBits"
    ]


@pytest.mark.parametrize("precision", ["float16", "int8", "int4"])
def test_reports_give_the_error_by_layer(optimize, layers, tmp_path, precision):
    result = optimize(layers, "--precision", precision, "--report", tmp_path / "report.html")
    by_layer = result.report["precision"]["layers"]
    assert [layer["node"] for layer in by_layer] == ["a", "c"]
    assert all(0 < layer["error"] < result.report["precision"]["max_error"] for layer in by_layer)
    plot = (tmp_path / "report.html").read_text().split("Error by layer")[1].split("</svg>")[0]
    assert plot.count("<circle") == 2


@pytest.mark.parametrize("flags", [["int8"], ["float16", "--convert-io"]])
def test_the_runtime_gives_the_speed(optimize, layers, flags):
    result = optimize(layers, "--runtime", "onnxruntime", "--precision", *flags)
    assert result.report["speed_up"]["ratio"] > 0


CONVOLUTIONS = """(float[N,8,12,12] x) => (float[N,8] y) {
    a = Conv<pads=[1,1,1,1]>(x, u, bias)  b = Relu(a)  p = MaxPool<kernel_shape=[2,2]>(b)
    c = Conv<pads=[1,1,1,1]>(p, v)  d = Relu(c)  s = Add(d, p)  r = Relu(s)  g = GlobalAveragePool(r)
    y = Flatten(g) }"""


@pytest.fixture
def convolutions(tmp_path):
    filters = {name: normal(8, 8, 3, 3, seed=seed) / 8 for seed, name in enumerate("uv", 100)}
    return save(tmp_path, CONVOLUTIONS, opset=11, bias=normal(8), **filters)


def images(seed=0):
    return {"x": normal(2, 8, 12, 12, seed=seed)}


def test_int8_convolutions_run_as_integer_kernels(optimize, convolutions, tmp_path):
    result = optimize(convolutions, "--precision", "int8", *samples(tmp_path, images))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "as_run.onnx")
    ort.InferenceSession(result.model, options)
    as_run = count_ops(tmp_path / "as_run.onnx")
    assert (as_run["QLinearConv"], as_run["QLinearAdd"], as_run["QuantizeLinear"]) == (2, 1, 1)
    assert error_of(convolutions, result.model, images()) < 0.05


@pytest.mark.parametrize(
    "middle",
    [
        "AveragePool<kernel_shape=[2,2], dilations=[1,1]>(b)",
        "AveragePool<kernel_shape=[2,2], dilations=[2,2]>(b)",
        "AveragePool<kernel_shape=[2,2], dilations=[2,2]>(turned)",
        'Resize<axes=[2,3]>(b, "", twice)',
        'Resize<coordinate_transformation_mode="tf_crop_and_resize">(b, region, all)',
    ],
)
@pytest.mark.parametrize("batch", ["N", 2])
def test_int8_keeps_from_the_runtime_what_it_would_misread(optimize, tmp_path, middle, batch):
    text = f"""(float[{batch},8,12,12] x) => (float[{batch},8,?,?] y)
        <float[2] twice = {{2,2}},
        float[4] all = {{1,1,2,2}}, float[8] region = {{0,0,-0.3,-0.3,1,1,1.3,1.3}}> {{
        a = Conv<pads=[1,1,1,1]>(x, u)  b = Relu(a)  turned = Transpose<perm=[0,1,3,2]>(b)
        m = {middle}  c = Conv(m, v)  y = Tanh(c) }}"""
    filters = {name: normal(8, 8, 3, 3, seed=seed) / 8 for seed, name in enumerate("uv", 100)}
    model = save(tmp_path, text, opset=19, **filters)
    result = optimize(model, "--precision", "int8", *samples(tmp_path, images))
    assert result.report["precision"]["converted_nodes"] == 2
    assert error_of(model, result.model, images()) < 0.06


def test_int8_gives_no_codes_to_a_pool_that_counts_its_overhang(optimize, tmp_path):
    text = """(float[N,8,12,12] x) => (float[N,8,?,?] y) { a = Conv(x, u)
        m = AveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1, count_include_pad=1>(a)
        c = Conv(m, u)  y = Tanh(c) }"""
    model = save(tmp_path, text, u=normal(8, 8, 3, 3) / 8)
    result = optimize(model, "--precision", "int8", *samples(tmp_path, images))
    producers = {node.output[0]: node for node in all_nodes(result.model)}
    assert producers[producers["m"].input[0]].op_type == "Mul"


def test_int8_keeps_the_bias_of_a_pruned_filter(optimize, tmp_path):
    text = "(float[N,8,12,12] x) => (float[N,8,10,10] y) { a = Conv(x, u, bias)  y = Elu(a) }"
    filters, bias = normal(8, 8, 3, 3) / 1000, np.zeros(8, np.float32)
    filters[0], bias[0] = 0, 3
    model = save(tmp_path, text, u=filters, bias=bias)
    flags = ("--max-error", "1", *samples(tmp_path, images))
    result = optimize(model, "--precision", "int8", *flags)
    assert count_ops(result.model)["QuantizeLinear"] == 2
    (y,) = open_session(result.model, AS_DEPLOYED).run(None, images())
    np.testing.assert_allclose(y[:, 0], 3, rtol=0.01)


def test_int8_convolutions_say_what_they_were_calibrated_on(optimize, convolutions, tmp_path):
    result = optimize(convolutions, "--precision", "int8", *samples(tmp_path, images, 1))
    assert "on 1 sample, which calibration used too" in " ".join(result.stdout.split())
    assert "--inputs" in optimize(convolutions, "--precision", "int8", status=2).stderr


@pytest.mark.parametrize("precision", ["float16", "int8", "int4"])
def test_a_model_that_is_lowered_already_is_left_alone(optimize, layers, precision):
    lowered = optimize(layers, "--precision", "float16", "--convert-io").model
    result = optimize(lowered, "--precision", precision)
    assert f"nothing became {precision}" in result.stdout
    assert count_ops(result.model) == count_ops(lowered)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--precision", "int2"], "Choose from float16, int8, int4"),
        (["--max-error", "0.1"], "needs --precision"),
        (["--precision", "int8", "--convert-io"], "needs --precision float16"),
        (["--precision", "int8", "--opset", "11"], "needs --opset 13"),
    ],
)
def test_options_that_do_not_fit(cli, layers, tmp_path, flags, complaint):
    assert complaint in cli(layers, "-o", tmp_path / "out.onnx", *flags, status=2).stderr


@pytest.mark.parametrize(
    "nodes",
    [
        "r = EyeLike(a)  y = Add(a, r)",
        "r = RandomUniformLike<high=1e-4>(a)  y = Add(a, r)",
        "y = MeanVarianceNormalization<axes=[1]>(a)",
    ],
)
def test_float16_leaves_operators_whose_types_the_schema_does_not_tell(optimize, tmp_path, nodes):
    original = save(tmp_path, ROWS + f"{{ a = MatMul(x, u)  {nodes} }}", **matrices("u"))
    output = optimize(original, "--precision", "float16").model
    onnx.checker.check_model(output, full_check=True)
    assert error_of(original, output, rows()) < 0.01


def test_float16_leaves_attention_that_gives_its_scores(optimize, tmp_path):
    text = """(float[1,2,8,64] x) => (float[1,2,8,8] scores, float[1,2,8,64] y) {
        q = MatMul(x, u)  y, "", "", scores = Attention<is_causal=1>(q, x, x) }"""
    original = save(tmp_path, text, opset=23, **matrices("u"))
    output = optimize(original, "--precision", "float16").model
    assert error_of(original, output, {"x": normal(1, 2, 8, 64)}) < 0.01


def test_float16_leaves_all_that_belongs_to_a_quantization(optimize, tmp_path):
    case = CORPUS["bert_qdq"]
    output = optimize(case.model, "--precision", "float16", "--no-verify").model
    check_results(case.model, output, case.feeds())

    original = save(tmp_path, ROWS + "{ y = MatMul(x, u) }", **matrices("u"))
    quantized = optimize(original, "--precision", "int8").model
    assert optimize(quantized, "--precision", "float16").report["precision"]["converted_nodes"] == 0


def test_float16_imports_the_domain_of_its_casts(optimize, tmp_path):
    original = tmp_path / "model.onnx"
    header = '<ir_version: 8, opset_import: ["ai.onnx.ml": 1]>'
    body = "{ y = ai.onnx.ml.Scaler<offset=[1.0], scale=[2.0]>(x) }"
    onnx.save(onnx.parser.parse_model(f"{header} g {ROWS} {body}"), original)
    output = optimize(original, "--precision", "float16", "--convert-io").model
    assert error_of(original, output, rows()) < 0.01
