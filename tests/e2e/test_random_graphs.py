"""Random graphs must come out right with the verifier off, and unchanged by a second run.

ONNX_OPT_SEEDS=1000:5000 runs other seeds than the few that CI does.
"""

import os

import onnx
import pytest
from oracle import (
    AS_DEPLOYED,
    WrongRewriteError,
    check_results,
    count_fused_attention,
    open_session,
)
from random_graphs import random_graph

SEEDS = range(*map(int, os.environ.get("ONNX_OPT_SEEDS", "0:80").split(":")))
# Chains of random products are worse conditioned than trained models.
TOLERANCE = 1e-3


def check_value_info(model, feeds):
    """ONNX Runtime reuses buffers by the declared sizes, so one name must mean one size."""
    proto = onnx.load(model)
    described = list(proto.graph.value_info)
    proto.graph.output.extend(onnx.ValueInfoProto(name=value.name) for value in described)
    del proto.graph.value_info[:]
    exposed = model.with_suffix(".exposed")
    exposed.write_bytes(proto.SerializeToString())
    session = open_session(exposed)
    for feed in feeds if described else []:
        arrays = session.run([value.name for value in described], feed)
        sizes = {}
        for value, array in zip(described, arrays, strict=True):
            if value.type.tensor_type.HasField("shape"):
                axes = value.type.tensor_type.shape.dim
                claimed = [
                    sizes.setdefault(axis.dim_param, size) if axis.dim_param else axis.dim_value
                    for axis, size in zip(axes, array.shape, strict=True)
                ]
                assert claimed == list(array.shape), value.name


def check_as_deployed(original, rewritten, feeds):
    try:
        check_results(original, original, feeds, AS_DEPLOYED, TOLERANCE)
    except WrongRewriteError:
        return  # ONNX Runtime's own optimizer breaks the original, so it proves nothing here
    check_results(original, rewritten, feeds, AS_DEPLOYED, TOLERANCE)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(cli, tmp_path, seed):
    model, feeds = random_graph(seed)
    original = tmp_path / "original.onnx"
    onnx.save(model, original)
    onnx.checker.check_model(original)

    for target in ("onnx", "onnxruntime"):
        once, twice = tmp_path / f"{target}.onnx", tmp_path / f"{target}_again.onnx"
        result = cli(original, "-o", once, "--no-verify", "--target", target)
        assert "fixed point" not in result.stdout + result.stderr
        onnx.checker.check_model(once)
        if count_fused_attention(once):
            feeds = [feed for feed in feeds if all(array.size for array in feed.values())]
        check_results(original, once, feeds, tolerance=TOLERANCE)
        check_as_deployed(original, once, feeds)
        check_value_info(once, feeds)

        cli(once, "-o", twice, "--no-verify", "--target", target)
        is_unchanged = once.read_bytes() == twice.read_bytes()
        assert is_unchanged, f"a second run changed {once}"
