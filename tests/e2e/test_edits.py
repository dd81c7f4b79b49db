"""--from, --to, --set, --freeze-weights, --last-token, --rename and inspect --nodes."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import numpy_helper

import onnx_opt

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 5, 4)).astype(np.float32)
W = RANDOM.normal(size=(4, 6)).astype(np.float32)
HEADS = """(float[B, S, 4] x, float[1] gain) => (float[B, S, 6] logits, float[B, S, 4] side) {
    hidden = Tanh(x)  logits = MatMul(hidden, w)  side = Mul(hidden, gain) }"""
MERGED = """(float[B, S, 4] x, bool[1] cached) => (float[B, S, 6] logits) { logits = If(cached) <
    then_branch = t () => (float[B, S, 6] a) { p = Tanh(x)  a = MatMul(p, w) },
    else_branch = e () => (float[B, S, 6] b) { q = Relu(x)  b = MatMul(q, w) }> }"""
GAIN = np.array([3], np.float32)


@pytest.fixture
def save(tmp_path):
    def write(graph):
        model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]> g ' + graph)
        model.graph.initializer.append(numpy_helper.from_array(W, "w"))
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write


def assert_computes(result, feeds, **expected):
    """The model is verified and valid, and takes and gives exactly these tensors."""
    assert result.report["verification"]["status"] == "passed"
    onnx.checker.check_model(result.model, full_check=True)
    session = onnxruntime.InferenceSession(result.model)
    assert [port.name for port in onnx.load(result.model).graph.input] == list(feeds)
    assert [port.name for port in session.get_outputs()] == list(expected)
    for actual, wanted in zip(session.run(None, feeds), expected.values(), strict=True):
        assert actual.shape == wanted.shape
        np.testing.assert_allclose(actual, wanted, atol=1e-5)


def test_to_drops_what_only_other_outputs_need(optimize, save):
    result = optimize(save(HEADS), "--to", "hidden,logits")
    assert_computes(result, {"x": X}, hidden=np.tanh(X), logits=np.tanh(X) @ W)
    assert "no longer takes: gain" in result.stdout
    assert onnxruntime.InferenceSession(result.model).get_outputs()[0].shape == ["B", "S", 4]


def test_from_takes_the_feeds_of_the_whole_model(optimize, save, tmp_path):
    np.savez(tmp_path / "feeds.npz", x=X, gain=GAIN)
    edits = ["--from", "hidden", "--from", "gain", "--rename", "hidden=h"]
    result = optimize(save(HEADS), *edits, "--inputs", tmp_path / "feeds.npz")
    assert_computes(result, {"h": X, "gain": GAIN}, logits=X @ W, side=X * 3)


def test_a_cut_needs_no_input_for_a_fixed_size_or_a_sibling_result(optimize, save):
    model = save("""(float[2, 4] x) => (float[2, 4] y) { t = Tanh(x)  s = Shape(x)
        a, b = Split<axis = 1>(t)  c = Concat<axis = 1>(b, a)  y = Reshape(c, s) }""")
    t, a = X[:, 0], X[:, 1, :2]
    assert_computes(optimize(model, "--from", "t,a"), {"t": t, "a": a}, y=np.hstack([t[:, 2:], a]))


@pytest.mark.parametrize(("value", "function"), [("true", np.tanh), ("[0]", lambda x: x.clip(0))])
def test_set_folds_a_branch(optimize, save, value, function):
    result = optimize(save(MERGED), "--set", f"cached={value}", "--require", "If=0")
    assert_computes(result, {"x": X}, logits=function(X) @ W)


@pytest.mark.parametrize("value", ["2", "2,2,2,2", "[[2, 2.0], [2, 2]]", "{folder}/k.npy"])
def test_set_takes_each_spelling(optimize, save, tmp_path, value):
    np.save(tmp_path / "k.npy", np.full((2, 2), 2.0))
    model = save("(float[2, 2] x, float[2, 2] k) => (float[2, 2] y) { y = Mul(x, k) }")
    result = optimize(model, "--set", "k=" + value.format(folder=tmp_path))
    assert_computes(result, {"x": X[0, :2, :2]}, y=X[0, :2, :2] * 2)


def test_weights_among_the_inputs_fold_once_they_are_frozen(optimize, save):
    model = save("""(float[B, S, 4] x, float[4, 6] w) => (float[B, S, 6] y)
        { v = Neg(w)  y = MatMul(x, v) }""")
    assert "--freeze-weights" in optimize(model, "--require", "Neg=1").stdout
    result = optimize(model, "--freeze-weights", "--require", "Neg=0")
    assert_computes(result, {"x": X}, y=X @ -W)
    assert "--freeze-weights" not in result.stdout


def test_last_token_projects_one_position(optimize, save):
    result = optimize(save(HEADS), "--last-token", "logits")
    hidden = np.tanh(X)
    assert_computes(result, {"x": X, "gain": GAIN}, logits=hidden[:, -1:] @ W, side=hidden * 3)
    nodes = onnx.load(result.model).graph.node
    assert [node.op_type for node in nodes if "logits" in node.output] == ["MatMul"]


def test_last_token_reaches_into_branches(optimize, save):
    result = optimize(save(MERGED), "--last-token", "logits")
    assert_computes(result, {"x": X, "cached": np.array([True])}, logits=np.tanh(X[:, -1:]) @ W)
    (choice,) = onnx.load(result.model).graph.node
    assert [branch.g.node[-1].op_type for branch in choice.attribute] == ["MatMul", "MatMul"]


def test_names_may_be_swapped_or_taken_from_inner_tensors(optimize, save):
    renamings = ["--rename=logits=side", "--rename=side=logits", "--rename=x=hidden"]
    result = optimize(save(HEADS), *renamings)
    assert_computes(result, {"hidden": X, "gain": GAIN}, side=np.tanh(X) @ W, logits=np.tanh(X) * 3)


@pytest.mark.parametrize(
    ("graph", "edit", "message"),
    [
        (HEADS, "--to=hiden", "no tensor 'hiden'. Did you mean 'hidden'?"),
        (HEADS, "--to=side,side", "'side' is named twice"),
        (HEADS, "--from=hidden", "still needs the input 'gain'"),
        (MERGED, "--to=p", "only inside the If"),
        (HEADS, "--set=gian=1", "no input 'gian'. Did you mean 'gain'?"),
        (HEADS, "--set=gain", "needs a name, = and a value"),
        (HEADS, "--set=gain=loud", "no number, list or .npy file"),
        (HEADS, "--set=gain=1,2", "has shape [2], but the model wants [1]"),
        (HEADS, "--set=x=[[[1],[1,2]]]", "rows differ in length"),
        (HEADS, "--set=x=1", "Fix its shape with --input-shape"),
        (MERGED, "--set=cached=2", "cannot hold its values"),
        (HEADS, "--last-token=logit", "Did you mean 'logits'?"),
        ("(float[B, 4] x) => (float[B, 6] y) { y = MatMul(x, w) }", "--last-token=y", "positions"),
        (HEADS, "--rename=logit=y", "Did you mean 'logits'?"),
        (HEADS, "--rename=logits=side", "would both be 'side'"),
    ],
)
def test_a_bad_edit_is_refused_with_its_cause(optimize, save, graph, edit, message):
    result = optimize(save(graph), edit, status=2)
    assert message in result.stderr
    assert not result.model.exists()


def test_inspect_lists_the_tensors(cli, save):
    model = save(HEADS)
    line = "logits  float32[B,S,6]  MatMul(hidden)\n"
    assert len(cli("inspect", model, "--nodes").stdout.splitlines()) == 5
    assert cli("inspect", model, "--nodes", "m*tmul").stdout == line
    assert cli("inspect", "--nodes", "LOG", model).stdout == line
    assert "No tensor" in cli("inspect", model, "--nodes", "conv").stdout


def test_python_has_the_edits(save):
    model, _ = onnx_opt.optimize(
        save(HEADS),
        constants={"gain": GAIN},
        freeze_weights=True,
        from_tensors="hidden",
        to_tensors=["side"],
        last_token="side",
        rename={"side": "y"},
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    np.testing.assert_allclose(session.run(["y"], {"hidden": X})[0], X[:, -1:] * 3)


def test_python_takes_a_list_of_numpy_numbers_as_a_constant(save):
    as_array, as_list = (
        onnx_opt.optimize(save(HEADS), constants={"gain": gain}).model
        for gain in (GAIN, list(GAIN))
    )
    assert as_list == as_array
