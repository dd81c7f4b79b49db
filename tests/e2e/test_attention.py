"""Every spelling of attention must be fused, and be right in ONNX Runtime with the verifier off.

ONNX_OPT_SEEDS=1000:5000 runs other seeds than the few that CI does.
"""

import os
from dataclasses import replace

import numpy as np
import onnx
import pytest
from attention_spellings import Block, Spelling
from oracle import (
    AS_DEPLOYED,
    AS_WRITTEN,
    CORPUS,
    all_nodes,
    check_results,
    check_rewrite,
    count_fused_attention,
    count_ops,
)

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


@pytest.mark.parametrize("name", ["vae_attention_baddbmm", "vae_decoder"])
def test_vae_attention_takes_in_its_projections(optimize, name):
    result = optimize(CORPUS[name].model)

    assert count_ops(result.model)["Attention"] == 1
    assert "vae-attention" in result.stdout


@pytest.mark.parametrize("name", ["llama_attention_dynamo", "llama_attention_dynamo_static"])
def test_fused_matmul_stands_in_for_skipped_attention(optimize, name):
    output = optimize(CORPUS[name].model, "--skip", "attention").model

    check_rewrite(CORPUS[name], output)
    assert count_ops(output)["FusedMatMul"] == 1
    reshapes = [node for node in all_nodes(output) if node.op_type == "Reshape"]
    assert not {node.input[0] for node in reshapes} & {node.output[0] for node in reshapes}


def test_inputs_that_only_broadcast_may_be_fed_with_size_one(optimize, tmp_path):
    spelling = replace(Spelling.draw(0), dtype=np.float32, memory="self", rotary="halves")
    block = Block(replace(spelling, mask="matrix", opset=18))
    onnx.save(block.model, tmp_path / "block.onnx")
    feed = next(block.feeds())
    feed |= {"angles": feed["angles"][:1], "bias": feed["bias"][:1]}

    check_results(tmp_path / "block.onnx", optimize(tmp_path / "block.onnx").model, [feed])


@pytest.mark.parametrize("memory", ["self", "cache", "cross"])
def test_axes_that_are_named_apart_may_differ(optimize, tmp_path, memory):
    spelling = replace(Spelling.draw(0), projection="separate", rotary="none", product="heads")
    block = Block(replace(spelling, dtype=np.float32, memory=memory, mask="padding", key_heads=4))
    for port in block.model.graph.input:
        for index, axis in enumerate(port.type.tensor_type.shape.dim):
            if axis.dim_param:
                axis.dim_param = f"{port.name}_{index}"
    onnx.save(block.model, tmp_path / "block.onnx")
    feed = next(block.feeds())
    one_text = {name: array if name == "keep" else array[:1] for name, array in feed.items()}
    output = optimize(tmp_path / "block.onnx", "--require", "verified", "--require", "attention")

    check_results(tmp_path / "block.onnx", output.model, [feed, one_text])
