"""Causal decoders: GPT-2, Megatron, Llama and BART."""

from __future__ import annotations

import math

import hf
import numpy as np
import torch
from harness import Built, Call, Subject, case, randomise
from inputs import (
    CACHED,
    TEXT,
    Dims,
    Input,
    Plan,
    Sizes,
    causal_kept,
    floats,
    padding_mask,
    position_ids,
    sizes,
    token_ids,
)
from torch import Tensor, nn


def gpt2(attention: str = "eager") -> nn.Module:
    return hf.build(
        "GPT2LMHeadModel",
        attention,
        vocab_size=hf.VOCAB,
        n_embd=64,
        n_layer=2,
        n_head=4,
        n_inner=80,
        n_positions=40,
        bos_token_id=1,
        eos_token_id=2,
    )


@case("hf4", attention=2)
def gpt2_past() -> Built:
    """GPT2LMHeadModel with past key/values, eager attention (transformers 4.52)"""
    return hf.cached_decoder(gpt2(), 4, 16).torchscript(17)


@case("hf4", attention=2)
def gpt2_no_past() -> Built:
    """GPT2LMHeadModel without a cache, eager attention (transformers 4.52)"""
    return hf.text_model(gpt2(), output="logits").torchscript(14)


@case("torch1", attention=2)
def gpt2_tril_where_past() -> Built:
    """GPT2LMHeadModel with past, tril `bias` buffer and Where (transformers 4.24, torch 1.12)"""
    return hf.cached_decoder(gpt2(), 4, 16).torchscript(12)


@case("torch1", attention=2)
def gpt2_tril_where_no_past() -> Built:
    """GPT2LMHeadModel from input_ids alone, tril `bias` buffer and Where (transformers 4.24, torch 1.12)"""
    return Subject.by_keyword(
        gpt2(), [token_ids(hf.VOCAB)], {"logits": ("batch", "seq")}, TEXT
    ).torchscript(11)


@case("hf5", attention=2)
def gpt2_past_dynamo() -> Built:
    """GPT2LMHeadModel with past key/values, eager attention, optimize=False (transformers 5.17)"""
    return hf.cached_decoder(gpt2(), 4, 16).dynamo(18)


@case("hf4", attention=12, full=True)
def gpt2_small_past() -> Built:
    """GPT-2 small with past: feeds_0 is one token after 127, feeds_1 a 128-token prompt (transformers 4.52)"""
    plan = Plan(CACHED.trace, [sizes(batch=1, seq=1, past=127), sizes(batch=1, seq=128, past=0)])
    return hf.cached_decoder(hf.build("GPT2LMHeadModel"), 12, 64, plan=plan).torchscript(17)


class MegatronBlock(nn.Module):
    """A pre-norm block whose QKV projection is laid out as `[head, (q, k, v), head_size]`."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.width, self.heads, self.head_size = width, heads, width // heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.dense = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 80), nn.GELU(), nn.Linear(80, width)
        )

    def forward(self, x: Tensor, mask: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        batch, seq = x.size(0), x.size(1)
        mixed = self.qkv(self.attention_norm(x)).view(batch, seq, self.heads, 3 * self.head_size)
        query, key, value = (
            part.permute(0, 2, 1, 3) for part in mixed.split(self.head_size, dim=-1)
        )
        key = torch.cat((past[0], key), dim=-2)
        value = torch.cat((past[1], value), dim=-2)
        scores = query @ key.transpose(-1, -2) / math.sqrt(self.head_size)
        scores = scores * mask - 10000.0 * (1.0 - mask)
        context = (scores.softmax(-1) @ value).permute(0, 2, 1, 3).reshape(batch, seq, self.width)
        x = x + self.dense(context)
        return x + self.mlp(x), torch.stack((key, value))


class Megatron(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.words = nn.Embedding(hf.VOCAB, width)
        self.positions = nn.Embedding(40, width)
        self.blocks = nn.ModuleList(MegatronBlock(width, heads) for _ in range(2))
        self.norm = nn.LayerNorm(width)

    def forward(
        self, ids: Tensor, positions: Tensor, mask: Tensor, *pasts: Tensor
    ) -> tuple[Tensor, ...]:
        x = self.words(ids) + self.positions(positions)
        presents = []
        for block, past in zip(self.blocks, pasts, strict=True):
            x, present = block(x, mask, past)
            presents.append(present)
        return (nn.functional.linear(self.norm(x), self.words.weight), *presents)


@case("torch1", attention=2)
def gpt_megatron_past() -> Built:
    """Megatron-style GPT: per-head interleaved QKV, stacked past, scores*mask - 10000*(1-mask) (torch 1.12)"""
    mask = Input(
        "attention_mask",
        ("batch", 1, "seq", "total"),
        lambda _, shape, at: causal_kept(shape, at).astype(np.float32),
    )
    pasts = [floats(f"past_{layer}", 2, "batch", 4, "past", 16) for layer in range(2)]
    outputs: dict[str, Dims] = {"logits": ("batch", "seq")}
    outputs.update({f"present_{layer}": (2, "batch", 4, "total", 16) for layer in range(2)})
    inputs = [token_ids(hf.VOCAB), position_ids(), mask, *pasts]
    return Subject(randomise(Megatron(64, 4)), inputs, outputs, CACHED).torchscript(12)


class RotaryAttention(nn.Module):
    """Llama attention as spelled in early 2024: cached cos/sin tables indexed by position, then Div and Add."""

    def __init__(self, width: int, heads: int, max_positions: int) -> None:
        super().__init__()
        self.width, self.heads, self.head_size = width, heads, width // heads
        self.q_proj, self.k_proj, self.v_proj, self.o_proj = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )
        frequencies = 10000.0 ** (-torch.arange(0, self.head_size, 2) / self.head_size)
        angles = torch.outer(torch.arange(max_positions).float(), frequencies).repeat(1, 2)
        self.register_buffer("cos_cached", angles.cos())
        self.register_buffer("sin_cached", angles.sin())

    def rotate(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        half = x.shape[-1] // 2
        return x * cos + torch.cat((-x[..., half:], x[..., :half]), dim=-1) * sin

    def forward(self, x: Tensor, mask: Tensor, positions: Tensor) -> Tensor:
        batch, seq, _ = x.shape
        query, key, value = (
            project(x).view(batch, seq, self.heads, self.head_size).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        cos = self.cos_cached[:seq][positions].unsqueeze(1)
        sin = self.sin_cached[:seq][positions].unsqueeze(1)
        query, key = self.rotate(query, cos, sin), self.rotate(key, cos, sin)
        scores = query @ key.transpose(2, 3) / math.sqrt(self.head_size) + mask
        context = scores.softmax(-1, dtype=torch.float32) @ value
        return self.o_proj(context.transpose(1, 2).contiguous().reshape(batch, seq, self.width))


def llama_attention(
    width: int, heads: int, batch: int | str, seq: int | str, plan: Plan = TEXT
) -> Subject:
    def additive(_: np.random.Generator, shape: tuple[int, ...], at: Sizes) -> np.ndarray:
        return np.where(causal_kept(shape, at), 0, np.finfo(np.float32).min).astype(np.float32)

    inputs = [
        floats("hidden_states", batch, seq, width),
        Input("attention_mask", (batch, 1, seq, seq), additive),
        position_ids(1, seq),
    ]
    model = randomise(
        RotaryAttention(width, heads, max_positions=seq if isinstance(seq, int) else 40)
    )
    return Subject(model, inputs, {"output": (batch, seq)}, plan)


@case("hf4", attention=1)
def llama_attention_torchscript() -> Built:
    """Llama attention layer with rotary tables and an additive 4-D mask input"""
    return llama_attention(64, 4, "batch", "seq").torchscript(17)


@case("hf5", attention=1)
def llama_attention_dynamo() -> Built:
    """Llama attention layer lowered to core ATen (Reshape+Reshape, Reshape-MatMul-Reshape-Div), optimize=False"""
    return llama_attention(64, 4, "batch", "seq").dynamo(18, core_aten=True)


@case("hf5", attention=1)
def llama_attention_dynamo_static() -> Built:
    """Llama attention layer lowered to core ATen, fixed shape 2x24x64, optimize=False"""
    return llama_attention(64, 4, 2, 24).dynamo(18, core_aten=True)


@case("hf5", attention=1, full=True)
def llama_attention_2x1024() -> Built:
    """Llama attention layer lowered to core ATen, 8 heads, fixed shape 2x1024x512, optimize=False"""
    return llama_attention(512, 8, 2, 1024, Plan(sizes(), [sizes()])).dynamo(18, core_aten=True)


def llama(attention: str) -> Subject:
    return hf.cached_decoder(
        hf.build("LlamaForCausalLM", attention, **hf.TINY, num_key_value_heads=2), 2, 16
    )


@case("hf4", attention=2)
def llama_gqa_past_torchscript() -> Built:
    """LlamaForCausalLM, 4 query and 2 key/value heads, KV cache, eager attention (transformers 4.52)"""
    return llama("eager").torchscript(17)


@case("hf5", attention=2)
def llama_gqa_past_dynamo() -> Built:
    """LlamaForCausalLM, 4 query and 2 key/value heads, KV cache, sdpa, optimize=False (transformers 5.17)"""
    return llama("sdpa").dynamo(18)


@case("hf5", attention=2)
def llama_gqa_past_dynamo_optimized() -> Built:
    """LlamaForCausalLM, 4 query and 2 key/value heads, KV cache, eager, optimize=True (transformers 5.17)"""
    return llama("eager").dynamo(21, optimize=True)


@case("hf5", attention=8, full=True)
def llama_gqa_decode_1023() -> Built:
    """Eight layers of SmolLM2-135M's shape, sdpa, optimize=True: one token after 1023, then a prompt"""
    model = hf.build(
        "LlamaForCausalLM",
        "sdpa",
        vocab_size=8192,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=8,
        num_attention_heads=9,
        num_key_value_heads=3,
    )
    plan = Plan(CACHED.trace, [sizes(batch=1, seq=1, past=1023), sizes(batch=1, seq=128, past=0)])
    return hf.cached_decoder(model, 3, 64, plan=plan).dynamo(18, optimize=True)


@case("torch1", attention=4)
def bart_decoder_cross_attention() -> Built:
    """BART decoder, self and cross attention by bmm with heads folded into batch (transformers 4.24, torch 1.12)"""
    model = hf.build(
        "BartModel",
        vocab_size=hf.VOCAB,
        d_model=48,
        encoder_layers=1,
        decoder_layers=2,
        decoder_attention_heads=4,
        decoder_ffn_dim=80,
        max_position_embeddings=40,
    )

    def call(
        decoder: nn.Module, ids: Tensor, mask: Tensor, memory: Tensor, memory_mask: Tensor
    ) -> Tensor:
        return decoder(ids, mask, memory, memory_mask, use_cache=False).last_hidden_state

    inputs = [
        token_ids(hf.VOCAB),
        padding_mask(),
        floats("encoder_hidden_states", "batch", "src", 48),
        padding_mask("encoder_attention_mask", "src"),
    ]
    return Subject(
        Call(model.decoder, call), inputs, {"last_hidden_state": ("batch", "seq")}, TEXT
    ).torchscript(14)
