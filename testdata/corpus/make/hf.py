"""Turns transformers configs into exportable subjects with random weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import transformers
from harness import Call, Subject, installed_toolchain, randomise
from inputs import CACHED, TEXT, Dims, Input, Plan, floats, padding_mask, position_ids, token_ids
from torch import Tensor, nn

VOCAB = 96
TINY = {
    "vocab_size": VOCAB,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 80,
    "max_position_embeddings": 40,
}


def build(
    class_name: str, attention: str = "eager", *, qk_gain: float = 1.5, **settings: Any
) -> nn.Module:
    """Instantiate `transformers.<class_name>` from config settings, with randomised weights."""
    model_class = getattr(transformers, class_name)
    if installed_toolchain() != "torch1":
        settings["attn_implementation"] = attention
    return randomise(model_class(model_class.config_class(**settings)), qk_gain)


def text_model(
    model: nn.Module,
    extra: Sequence[Input] = (),
    output: str = "last_hidden_state",
    plan: Plan = TEXT,
) -> Subject:
    """Token ids and a padding mask in, one value per token out."""
    model.config.use_cache = False
    inputs = [token_ids(model.config.vocab_size), padding_mask(), *extra]
    return Subject.by_keyword(model, inputs, {output: ("batch", "seq")}, plan)


def cached_decoder(
    model: nn.Module, kv_heads: int, head_size: int, *, positions: bool = True, plan: Plan = CACHED
) -> Subject:
    """A causal language model with one past and one present tensor per layer for keys and for values."""
    leading = [token_ids(model.config.vocab_size), padding_mask(length="total")]
    if positions:
        leading.append(position_ids())
    slots = [
        f"{layer}.{part}"
        for layer in range(model.config.num_hidden_layers)
        for part in ("key", "value")
    ]
    past = [
        floats(f"past_key_values.{slot}", "batch", kv_heads, "past", head_size) for slot in slots
    ]
    outputs: dict[str, Dims] = {"logits": ("batch", "seq")}
    outputs.update({f"present.{slot}": ("batch", kv_heads, "total", head_size) for slot in slots})

    def call(inner: nn.Module, *args: Tensor) -> tuple[Tensor, ...]:
        named = {item.name: arg for item, arg in zip(leading, args, strict=False)}
        flat = args[len(leading) :]
        result = inner(**named, past_key_values=_to_cache(flat[0::2], flat[1::2]), use_cache=True)
        return (result.logits, *_from_cache(result.past_key_values))

    return Subject(Call(model, call), [*leading, *past], outputs, plan)


def _to_cache(keys: Sequence[Tensor], values: Sequence[Tensor]) -> Any:
    pairs = tuple(zip(keys, values, strict=True))
    if installed_toolchain() == "torch1":
        return pairs
    if installed_toolchain() == "hf4":
        return transformers.DynamicCache.from_legacy_cache(pairs)
    # The tensors are assigned directly: update() would trace a concatenation with an empty tensor.
    cache = transformers.DynamicCache()
    for key, value in pairs:
        layer = transformers.cache_utils.DynamicLayer()
        layer.keys, layer.values, layer.is_initialized = key, value, True
        layer.dtype, layer.device = key.dtype, key.device
        cache.layers.append(layer)
    return cache


def _from_cache(cache: Any) -> list[Tensor]:
    pairs = (
        [(layer.keys, layer.values) for layer in cache.layers]
        if installed_toolchain() == "hf5"
        else cache
    )
    return [tensor for pair in pairs for tensor in pair]
