"""Random graphs must come out right with the verifier off, and unchanged by a second run.

ONNX_OPT_SEEDS=1000:5000 runs other seeds than the few that CI does.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress

import numpy as np
import onnx
import pytest
from oracle import (
    AS_DEPLOYED,
    AS_WRITTEN,
    WrongRewriteError,
    check_results,
    count_fused_attention,
    open_session,
)
from random_graphs import random_graph

SEEDS = range(*map(int, os.environ.get("ONNX_OPT_SEEDS", "0:80").split(":")))
# Chains of random products are worse conditioned than trained models.
TOLERANCES = {np.float32: 1e-3, np.float16: 5e-2}


class CrashError(WrongRewriteError):
    """ONNX Runtime ended its process."""


class Worker:
    """Calls functions in another process, which ONNX Runtime may take down with it."""

    def __init__(self):
        self.start()

    def start(self):
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def __call__(self, function, *arguments):
        try:
            return self.pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            self.start()
            raise CrashError(f"ONNX Runtime crashed in {function.__name__}") from None


@pytest.fixture(scope="module")
def apart():
    worker = Worker()
    yield worker
    worker.pool.shutdown()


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


def test_a_crash_is_reported(apart):
    with pytest.raises(CrashError):
        apart(os._exit, 1)
    assert apart(abs, -1) == 1


def feeds_that_survive(apart, original, feeds, level, tolerance):
    """Where ONNX Runtime's own optimizer breaks the original, it proves nothing."""
    for feed in feeds:
        with suppress(WrongRewriteError):
            apart(check_results, original, original, [feed], level, tolerance)
            yield feed


def is_empty(feed):
    return not all(array.size for array in feed.values())


def check_or_refuses(original, rewritten, feed, level, tolerance):
    """Fused attention may refuse an empty input with an error."""
    try:
        open_session(rewritten, level).run(None, feed)
    except Exception:  # noqa: BLE001  ONNX Runtime's errors share no narrower base
        return
    check_results(original, rewritten, [feed], level, tolerance)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(cli, apart, tmp_path, seed):
    dtype = np.float16 if seed % 4 == 3 else np.float32
    tolerance = TOLERANCES[dtype]
    model, feeds = random_graph(seed, dtype)
    original = tmp_path / "original.onnx"
    onnx.save(model, original)
    onnx.checker.check_model(original)
    deployable = list(feeds_that_survive(apart, original, feeds, AS_DEPLOYED, tolerance))
    levels = {AS_WRITTEN: feeds, AS_DEPLOYED: deployable}

    for target in ("onnx", "onnxruntime"):
        once, twice = tmp_path / f"{target}.onnx", tmp_path / f"{target}_again.onnx"
        result = cli(original, "-o", once, "--no-verify", "--target", target)
        assert "fixed point" not in result.stdout + result.stderr
        onnx.checker.check_model(once)
        may_refuse = count_fused_attention(once) > 0
        for level, usable in levels.items():
            sure = [feed for feed in usable if not (may_refuse and is_empty(feed))]
            apart(check_results, original, once, sure, level, tolerance)
            for feed in filter(is_empty, usable if may_refuse else []):
                apart(check_or_refuses, original, once, feed, level, tolerance)
            if level == AS_WRITTEN:
                apart(check_value_info, once, sure)

        cli(once, "-o", twice, "--no-verify", "--target", target)
        is_unchanged = once.read_bytes() == twice.read_bytes()
        assert is_unchanged, f"a second run changed {once}"
