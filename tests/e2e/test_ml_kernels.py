"""The operators of ai.onnx.ml against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import onnx.parser
import pytest
from kernel_calls import (
    RANDOM,
    call,
    check_against_onnx_runtime,
    named,
    real,
    reseed,
    run_arguments,
    write_model,
)
from onnx import numpy_helper
from oracle import open_session

TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
WORDS = np.array([["cat", "dog"], ["eel", "cat"]])


def ml(op, *inputs, **options):
    return call(
        f"ai.onnx.ml.{op}", *inputs, outputs=(0, 1) if "Classifier" in op else (0,), **options
    )


def numbers(count):
    return real(count).tolist()


def features():
    x = real(5, 3)
    yield ml("Scaler", x, offset=numbers(3), scale=numbers(3))
    yield ml("Scaler", np.array([3, -4]), offset=[1.5], scale=[2.0])
    for norm in ("MAX", "L1", "L2"):
        yield ml("Normalizer", np.vstack([x, x[:1] * 0]), norm=norm)
    yield ml("Binarizer", x, threshold=0.2)
    gaps = np.where(x > 0.5, np.nan, x)
    yield ml("Imputer", gaps, imputed_value_floats=numbers(3), replaced_value_float=np.nan)
    yield ml(
        "Imputer", np.array([[1, 7], [7, 2]]), imputed_value_int64s=[9], replaced_value_int64=7
    )
    for data in (x, x[0], WORDS):
        yield ml("ArrayFeatureExtractor", data, np.array([[1], [0], [1]]))
    yield ml("FeatureVectorizer", x, real(5, 2), inputdimensions=[2, 4])


def categories():
    yield ml("OneHotEncoder", WORDS, cats_strings=["dog", "cat"])
    yield ml("OneHotEncoder", np.float32([[4], [2], [3]]), cats_int64s=[2, 4])
    for x in (WORDS, np.array([5, 6, 7])):
        yield ml(
            "CategoryMapper",
            x,
            cats_strings=["dog", "cat"],
            cats_int64s=[7, 5],
            default_int64=-2,
            default_string="?",
        )
    yield ml("LabelEncoder", WORDS, keys_strings=["cat", "dog"], values_floats=[0.5, 2.0])
    yield ml("LabelEncoder", np.float32([0.1, 2, 3]), keys_floats=[3.0, 0.1], values_int64s=[8, 9])
    yield ml("LabelEncoder", np.array([1, 2]), keys_int64s=[2], values_strings=["two"])


def linear():
    x = real(9, 4)
    for transform, rows in itertools.product(TRANSFORMS, (1, 3)):
        model = {"coefficients": numbers(4 * rows), "intercepts": numbers(rows)}
        labels = (
            {"classlabels_strings": list("ab")} if rows == 1 else {"classlabels_ints": [7, 5, 3]}
        )
        yield ml("LinearClassifier", x, post_transform=transform, **model, **labels)
        yield ml("LinearRegressor", x, post_transform=transform, targets=rows, **model)
    yield ml(
        "LinearRegressor",
        np.float32([[0.1], [0.8]]),
        coefficients=[1.0],
        intercepts=[0.0],
        post_transform="PROBIT",
    )


def support_vectors():
    x = real(9, 4)
    for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"):
        vectors = {
            "kernel_type": kernel,
            "kernel_params": [0.3, 0.5, 3.0],
            "support_vectors": numbers(24),
        }
        yield ml(
            "SVMRegressor",
            x,
            n_supports=6,
            coefficients=numbers(6),
            rho=[0.1],
            one_class=int(kernel == "RBF"),
            **vectors,
        )
    yield ml("SVMRegressor", x, coefficients=numbers(4), rho=[0.1], kernel_params=[0.0] * 3)
    for counts, calibrated in itertools.product(([4, 2], [1, 2, 1, 2]), (False, True)):
        pairs = len(counts) * (len(counts) - 1) // 2
        model = {"vectors_per_class": counts, "classlabels_ints": [7, 5, 3, 1][: len(counts)]}
        model |= {"coefficients": numbers(6 * len(counts) - 6), "rho": numbers(pairs)}
        model |= {"prob_a": numbers(pairs), "prob_b": numbers(pairs)} if calibrated else {}
        yield ml("SVMClassifier", x, **model, **vectors)
    yield ml(
        "SVMClassifier",
        x,
        coefficients=numbers(12),
        rho=[0.2],
        classlabels_strings=list("abc"),
        kernel_params=[0.0] * 3,
    )


def forest(prefix, targets, positive=False):
    """Six trees of three branches and four leaves, one for each way to compare."""
    modes = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")
    leaves = list(itertools.product(range(6), range(3, 7), targets))
    weights = np.abs(real(len(leaves))) / 5 if positive else real(len(leaves))
    return {
        "nodes_treeids": [tree for tree in range(6) for _ in range(7)],
        "nodes_nodeids": list(range(7)) * 6,
        "nodes_modes": [kind for mode in modes for kind in [f"BRANCH_{mode}"] * 3 + ["LEAF"] * 4],
        "nodes_featureids": RANDOM.integers(0, 4, 42).tolist(),
        "nodes_values": np.round(real(42)).tolist(),
        "nodes_truenodeids": [1, 3, 5, 0, 0, 0, 0] * 6,
        "nodes_falsenodeids": [2, 4, 6, 0, 0, 0, 0] * 6,
        "nodes_missing_value_tracks_true": RANDOM.integers(0, 2, 42).tolist(),
        f"{prefix}_treeids": [tree for tree, _, _ in leaves],
        f"{prefix}_nodeids": [leaf for _, leaf, _ in leaves],
        f"{prefix}_ids": [target for _, _, target in leaves],
        f"{prefix}_weights": weights.tolist(),
    }


def trees():
    x = np.round(real(40, 4))
    x[::7, 1] = np.nan
    for aggregate, count in itertools.product(("SUM", "AVERAGE", "MIN", "MAX"), (1, 2)):
        options = {
            "aggregate_function": aggregate,
            "n_targets": count,
            "base_values": numbers(count),
        }
        yield ml("TreeEnsembleRegressor", x, **forest("target", range(count)), **options)
    classifier, two = "TreeEnsembleClassifier", {"classlabels_int64s": [3, 8]}
    for transform in ("NONE", "SOFTMAX"):
        options = {"classlabels_strings": list("abc"), "base_values": numbers(3)}
        yield ml(classifier, x, **forest("class", range(3)), post_transform=transform, **options)
    # As gradient boosting is converted.
    yield ml(classifier, x, **forest("class", [0]), post_transform="LOGISTIC", **two)
    yield ml(
        classifier, x, **forest("class", [0]), post_transform="LOGISTIC", base_values=[0.4], **two
    )
    tensor = numpy_helper.from_array
    yield ml(
        "TreeEnsemble",
        x.astype(np.float64),
        n_targets=2,
        tree_roots=[0, 2],
        nodes_modes=tensor(np.uint8([0, 6, 3])),
        nodes_featureids=[0, 2, 3],
        nodes_splits=tensor(np.array([0.5, 0, 0])),
        membership_values=tensor(np.array([1, -1, np.nan])),
        nodes_truenodeids=[1, 1, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[0, 2, 4],
        nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0, 1, 0, 1, 0],
        leaf_weights=tensor(np.array(numbers(5))),
    )


@pytest.mark.parametrize("node", named(features, categories, linear, support_vectors, trees))
def test_agrees_with_onnx_runtime(cli, tmp_path, node):
    feeds = write_model([node], tmp_path)
    cli(*run_arguments(tmp_path))
    check_against_onnx_runtime(tmp_path, feeds)


def test_a_random_forest_of_two_classes_gives_probabilities(cli, tmp_path):
    """ONNX Runtime 1.26 alone takes its score for a margin, so the oracle is its regressor."""
    reseed()
    x, model = np.round(real(40, 4)), forest("target", [0], positive=True)
    feeds = write_model([ml("TreeEnsembleRegressor", x, n_targets=1, **model)], tmp_path)
    (second,) = open_session(tmp_path / "model.onnx").run(None, feeds)
    model = {name.replace("target", "class"): value for name, value in model.items()}
    write_model([ml("TreeEnsembleClassifier", x, classlabels_int64s=[3, 8], **model)], tmp_path)
    cli(*run_arguments(tmp_path))
    labels, scores = np.load(tmp_path / "results.npz").values()
    np.testing.assert_allclose(scores, np.hstack([1 - second, second]), atol=1e-6)
    np.testing.assert_array_equal(labels, np.where(second[:, 0] > 0.5, 8, 3))


def test_a_tree_with_a_cycle_is_refused(cli, tmp_path):
    circular = forest("target", [0]) | dict.fromkeys(
        ("nodes_truenodeids", "nodes_falsenodeids"), [0] * 42
    )
    write_model([ml("TreeEnsembleRegressor", real(1, 4), n_targets=1, **circular)], tmp_path)
    assert "a tree has a cycle" in cli(*run_arguments(tmp_path), status=2).stderr


def run_text(cli, folder, text, parts):
    header = '<ir_version: 9, opset_import: ["": 17, "ai.onnx.ml": 3]>'
    onnx.save(onnx.parser.parse_model(header + text), folder / "model.onnx")
    np.savez(folder / "feeds.npz", **parts)
    cli(*run_arguments(folder))
    return np.load(folder / "results.npz"), open_session(folder / "model.onnx")


def test_a_sequence_of_maps_is_returned_as_keys_and_values(cli, tmp_path):
    text = """g (float[N,3] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_strings=["c", "a", "b"]>(x) }"""
    feeds = {"x": real(2, 3)}
    got, session = run_text(cli, tmp_path, text, feeds)
    assert list(got["y.keys"]) == list("abc")
    maps = [dict(zip("abc", row, strict=True)) for row in got["y.values"]]
    assert [maps] == session.run(None, feeds)


def test_a_map_is_fed_as_keys_and_values(cli, tmp_path):
    text = """g (map(int64, float) x) => (float[1,3] a, float[1,N] b, int64[1,4] c) {
        a = ai.onnx.ml.DictVectorizer<int64_vocabulary=[1, 5, 3]>(x)
        b = ai.onnx.ml.CastMap(x)
        c = ai.onnx.ml.CastMap<cast_to="TO_INT64", map_form="SPARSE", max_map=4>(x) }"""
    parts = {"x.keys": np.array([3, 1]), "x.values": np.float32([2.5, -4])}
    got, session = run_text(cli, tmp_path, text, parts)
    for name, want in zip("abc", session.run(None, {"x": {3: 2.5, 1: -4.0}}), strict=True):
        np.testing.assert_array_equal(got[name], want, strict=True)
