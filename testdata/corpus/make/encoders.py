"""Text and speech encoders."""

from __future__ import annotations

import hf
from harness import Built, Subject, case
from inputs import TEXT, Plan, floats, integers, sizes
from torch import nn


def encoder_stack(
    width: int, heads: int, feedforward: int, columns: int, lengths: list[int]
) -> Built:
    """Left as initialised: equal weights are what makes the exporter emit Identity aliases.

    The layers are sequence-first, so the dynamic axis 0, though named `batch_size`, is the sequence.
    """
    model = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(width, heads, feedforward), num_layers=2
    )
    plan = Plan(sizes(batch_size=1), [sizes(batch_size=length) for length in lengths])
    inputs = [floats("Input", "batch_size", columns, width)]
    return Subject(model, inputs, {"Output": ("batch_size",)}, plan).torchscript(13)


@case("torch1", attention=2)
def transformer_encoder() -> Built:
    """nn.TransformerEncoder, freshly initialised, sequence-first, Identity-aliased weights (torch 1.12)"""
    return encoder_stack(64, 4, 256, columns=5, lengths=[1, 16, 7])


@case("torch1", attention=2, full=True)
def transformer_encoder_16x32() -> Built:
    """nn.TransformerEncoder, d_model 512, 8 heads, 2 layers, input 16x32x512 (torch 1.12)"""
    return encoder_stack(512, 8, 2048, columns=32, lengths=[16])


@case("torch1", attention=2, full=True)
def transformer_encoder_128x4() -> Built:
    """nn.TransformerEncoder, d_model 512, 8 heads, 2 layers, input 128x4x512 (torch 1.12)"""
    return encoder_stack(512, 8, 2048, columns=4, lengths=[128])


def bert(attention: str = "eager", plan: Plan = TEXT, **settings: int) -> Subject:
    model = hf.build("BertModel", attention, **settings)
    subject = hf.text_model(model, [integers("token_type_ids", 0, 2, "batch", "seq")], plan=plan)
    outputs = {"last_hidden_state": ("batch", "seq"), "pooler_output": ("batch",)}
    return Subject.by_keyword(model, subject.inputs, outputs, plan)


@case("torch1", attention=2)
def bert_eager_opset11() -> Built:
    """BertModel, eager attention (transformers 4.24, torch 1.12)"""
    return bert(**hf.TINY).torchscript(11)


@case("hf4", attention=2)
def bert_eager_torchscript() -> Built:
    """BertModel, eager attention (transformers 4.52)"""
    return bert(**hf.TINY).torchscript(17)


@case("hf4", attention=2)
def bert_sdpa_torchscript() -> Built:
    """BertModel, scaled_dot_product_attention (transformers 4.52)"""
    return bert("sdpa", **hf.TINY).torchscript(14)


@case("hf5", attention=2)
def bert_eager_dynamo() -> Built:
    """BertModel, eager attention, optimize=False (transformers 5.17)"""
    return bert(**hf.TINY).dynamo(18)


@case("hf5", attention=2)
def bert_sdpa_dynamo() -> Built:
    """BertModel, scaled_dot_product_attention, optimize=False (transformers 5.17)"""
    return bert("sdpa", **hf.TINY).dynamo(20)


@case("hf4", attention=12, full=True)
def bert_base() -> Built:
    """BERT-base, eager attention, input 1x128 (transformers 4.52)"""
    return bert(plan=Plan(TEXT.trace, [sizes(batch=1, seq=128)])).torchscript(17)


@case("hf5", attention=6, full=True)
def minilm_sdpa_512() -> Built:
    """BERT of MiniLM-L6's shape, sdpa, optimize=True, input 1x512"""
    shape = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
    return bert("sdpa", Plan(TEXT.trace, [sizes(batch=1, seq=512)]), **shape).dynamo(
        18, optimize=True
    )


@case("hf4", attention=2)
def bert_fp16() -> Built:
    """BertModel in float16, eager attention (transformers 4.52)"""
    subject = bert(**hf.TINY)
    subject.module.half()
    built = subject.torchscript(17)
    built.tolerance = 2e-2
    return built


@case("torch1", attention=2)
def distilbert() -> Built:
    """DistilBertModel, mask applied with masked_fill (transformers 4.24, torch 1.12)"""
    model = hf.build(
        "DistilBertModel",
        vocab_size=hf.VOCAB,
        dim=48,
        n_layers=2,
        n_heads=4,
        hidden_dim=80,
        max_position_embeddings=40,
    )
    return hf.text_model(model).torchscript(13)


@case("hf4", attention=2)
def clip_text() -> Built:
    """CLIPTextModel, causal plus padding mask, eager attention (transformers 4.52)"""
    model = hf.build("CLIPTextModel", **hf.TINY, bos_token_id=1, eos_token_id=2)
    outputs = {"last_hidden_state": ("batch", "seq"), "pooler_output": ("batch",)}
    return Subject.by_keyword(model, hf.text_model(model).inputs, outputs, TEXT).torchscript(17)


@case("hf4", attention=2)
def t5_encoder() -> Built:
    """T5EncoderModel, relative position bias, unscaled scores (transformers 4.52)"""
    model = hf.build(
        "T5EncoderModel",
        qk_gain=0.8,
        vocab_size=hf.VOCAB,
        d_model=48,
        d_kv=16,
        d_ff=80,
        num_layers=2,
        num_heads=4,
    )
    return hf.text_model(model).torchscript(15)


@case("hf5", attention=2)
def whisper_encoder_dynamo_optimized() -> Built:
    """Whisper encoder, scaled_dot_product_attention, optimize=True (transformers 5.17)"""
    model = hf.build(
        "WhisperModel",
        "sdpa",
        num_mel_bins=10,
        d_model=48,
        encoder_layers=2,
        encoder_attention_heads=3,
        encoder_ffn_dim=80,
        decoder_layers=1,
        max_source_positions=15,
    )
    inputs = [floats("input_features", "batch", 10, 30)]
    return Subject.by_keyword(
        model.encoder, inputs, {"last_hidden_state": ("batch",)}, TEXT
    ).dynamo(18, optimize=True)
