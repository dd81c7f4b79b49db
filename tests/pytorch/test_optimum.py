"""Optimum's exports, optimized as a folder or by Optimum itself with our slim() in place."""

import sys
import types

import pytest
import torch
import transformers
from optimum.exporters.onnx import convert
from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForSeq2SeqLM
from oracle import count_ops

import onnx_opt


def gpt2():
    sizes = {"n_layer": 2, "n_embd": 32, "n_head": 2, "vocab_size": 99}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, initializer_range=0.5))


def t5():
    sizes = {"num_layers": 1, "d_model": 32, "d_kv": 16, "num_heads": 2, "d_ff": 64}
    config = transformers.T5Config(
        **sizes, vocab_size=99, decoder_start_token_id=0, initializer_factor=3.0
    )
    return transformers.T5ForConditionalGeneration(config)


def nodes_in(folder):
    return sum(count_ops(model).total() for model in folder.glob("*.onnx"))


@pytest.mark.parametrize(
    ("make", "loader", "task"),
    [
        (gpt2, ORTModelForCausalLM, "text-generation-with-past"),
        (t5, ORTModelForSeq2SeqLM, "text2text-generation-with-past"),
    ],
)
def test_optimum_generates_the_same_tokens(cli, monkeypatch, tmp_path, make, loader, task):
    monkeypatch.setitem(sys.modules, "onnxslim", types.SimpleNamespace(slim=onnx_opt.slim))
    monkeypatch.setattr(convert, "is_onnxslim_available", lambda: True)
    torch.manual_seed(0)
    model, ids = make().eval(), torch.randint(2, 90, (2, 7))
    plain, slimmed, fast = tmp_path / "plain", tmp_path / "slimmed", tmp_path / "fast"

    for folder in (plain, slimmed):
        slim = folder == slimmed
        convert.onnx_export_from_model(model, folder, task=task, do_validation=False, slim=slim)
    cli(plain, "-o", fast, "--require=verified")

    def tokens(folder):
        lengths = {"max_new_tokens": 12, "min_new_tokens": 12}
        generator = loader.from_pretrained(folder)
        return generator.generate(ids, attention_mask=torch.ones_like(ids), **lengths).tolist()

    for folder in (slimmed, fast):
        assert nodes_in(folder) < nodes_in(plain)
        assert tokens(folder) == tokens(plain)
