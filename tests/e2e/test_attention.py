"""Every spelling of attention must be fused, and be right in ONNX Runtime with the verifier off.

ONNX_OPT_SEEDS=1000:5000 runs other seeds than the few that CI does.
"""

import os

import numpy as np
import onnx
import pytest
from attention_spellings import Block, Spelling
from oracle import AS_DEPLOYED, AS_WRITTEN, check_results, count_fused_attention, count_ops

SEEDS = range(*map(int, os.environ.get("ONNX_OPT_SEEDS", "0:100").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_spelling(optimize, tmp_path, seed):
    spelling = Spelling.draw(seed)
    print(spelling)
    block = Block(spelling)
    original, feeds = tmp_path / "block.onnx", list(block.feeds())
    onnx.save(block.model, original)
    has_standard = spelling.opset >= 23 and spelling.dtype is np.float32

    for target in ("onnxruntime", "onnx") if has_standard else ("onnxruntime",):
        result = optimize(original, "--no-verify", "--target", target)
        onnx.checker.check_model(result.model)
        assert count_fused_attention(result.model) == 1, [
            m for m in result.report["missed"] if m["fusion"]
        ]
        assert count_ops(result.model)["RotaryEmbedding"] == 2 * (spelling.rotary != "none")
        for level in (AS_WRITTEN, AS_DEPLOYED):
            check_results(original, result.model, feeds, level)
