"""Export small, randomly initialised models of many transformer families as test cases.

    export_families.py OUT --exporter torchscript|dynamo [--attention sdpa] [--cache] [FAMILY...]

None of these families is in testdata/corpus, so they show whether attention fusion generalises.
Needs torch, transformers and, for dynamo, onnxscript. Nothing is downloaded.
"""

import argparse
import json
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

LAYERS, HEADS, WIDTH, VOCABULARY = 2, 4, 64, 96
SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "intermediate_size": 80,
    "max_position_embeddings": 64,
    "pad_token_id": 1,
    "use_cache": False,
}
IMAGE = {"image_size": 32, "patch_size": 8}
GROUPED = {"num_key_value_heads": 2, "head_dim": 16}
SEQ2SEQ = {"encoder_layers": 1, "decoder_layers": 1, "decoder_attention_heads": HEADS}
SEQ2SEQ |= {"encoder_ffn_dim": 80, "decoder_ffn_dim": 80, "decoder_start_token_id": 0}


@dataclass(frozen=True)
class Family:
    model: str
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: str = "text"
    blocks: int = LAYERS


FAMILIES = {
    "albert": Family("AlbertModel", {"embedding_size": 32}),
    "beit": Family("BeitModel", IMAGE | {"use_relative_position_bias": True}, "image"),
    "bloom": Family("BloomModel"),
    "codegen": Family("CodeGenModel", {"rotary_dim": 8}),
    "cohere": Family("CohereModel", GROUPED),
    "deberta": Family(
        "DebertaV2Model", {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
    ),
    "dinov2": Family("Dinov2Model", IMAGE, "image"),
    "falcon": Family("FalconModel", {"multi_query": True}),
    "gemma": Family("GemmaModel", {"num_key_value_heads": 1, "head_dim": 16}),
    "gpt_bigcode": Family("GPTBigCodeModel"),
    "gpt_neo": Family(
        "GPTNeoModel", {"attention_types": [[["global", "local"], 1]], "num_layers": LAYERS}
    ),
    "gpt_neox": Family("GPTNeoXModel", {"rotary_pct": 0.5}),
    "gptj": Family("GPTJModel", {"rotary_dim": 8}),
    "marian": Family("MarianModel", SEQ2SEQ | {"num_hidden_layers": 1}, "seq2seq", 3),
    "mistral": Family("MistralModel", GROUPED | {"sliding_window": 4}),
    "modernbert": Family("ModernBertModel", {"local_attention": 4, "reference_compile": False}),
    "mpnet": Family("MPNetModel"),
    "mpt": Family("MptModel"),
    "opt": Family("OPTModel", {"ffn_dim": 80}),
    "phi": Family("PhiModel", {"partial_rotary_factor": 0.5}),
    "phi3": Family("Phi3Model", GROUPED),
    "qwen3": Family("Qwen3Model", GROUPED),
    "roformer": Family("RoFormerModel", {"embedding_size": WIDTH}),
    "segformer": Family(
        "SegformerModel",
        {"num_encoder_blocks": 2, "depths": [1, 1], "hidden_sizes": [16, 32]}
        | {"num_attention_heads": [1, 2], "sr_ratios": [2, 1]},
        "image",
    ),
    "swin": Family(
        "SwinModel",
        IMAGE
        | {"patch_size": 4, "embed_dim": 32, "depths": [2], "num_heads": [HEADS]}
        | {"window_size": 4, "num_attention_heads": [HEADS], "num_hidden_layers": 1},
        "image",
    ),
    "swinv2": Family(
        "Swinv2Model",
        IMAGE
        | {"patch_size": 4, "embed_dim": 32, "depths": [2], "num_heads": [HEADS]}
        | {"window_size": 4, "num_attention_heads": [HEADS], "num_hidden_layers": 1},
        "image",
    ),
    "t5": Family("T5Model", {"d_kv": 16, "d_ff": 80, "num_decoder_layers": 1}, "seq2seq", 4),
}


def cached_tensors(cache: Any) -> list[torch.Tensor]:
    """The keys and values of each layer in turn, in transformers 4 or 5."""
    return [tensor for layer in cache for tensor in layer[:2]]


class ByName(torch.nn.Module):
    """Passes positional inputs on by name. Inputs past the named ones are the cache."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        named = dict(zip(self.names, inputs, strict=False))
        past = inputs[len(self.names) :]
        if not past:
            return [self.model(**named)[0]]
        cache = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.model(**named, past_key_values=cache, use_cache=True)
        return [result[0], *cached_tensors(result.past_key_values)]


def make_feeds(kind: str, batch: int, length: int) -> dict[str, np.ndarray]:
    """Row 1 is padded on the right, and row 2 on the left."""
    rng = np.random.default_rng(batch)
    if kind == "image":
        return {"pixel_values": rng.standard_normal((batch, 3, 32, 32), np.float32)}
    mask = np.ones((batch, length), np.int64)
    mask[1:2, -2:] = 0
    mask[2:3, :3] = 0
    feeds = {"input_ids": rng.integers(2, VOCABULARY, (batch, length)), "attention_mask": mask}
    if kind == "seq2seq":
        feeds["decoder_input_ids"] = rng.integers(2, VOCABULARY, (batch, length - 2))
    return feeds


def split_off_past(
    model: torch.nn.Module, feeds: dict[str, np.ndarray], past: int
) -> dict[str, np.ndarray]:
    """Runs the first `past` tokens, and returns the feeds that continue from there."""
    tokens = torch.from_numpy(feeds["input_ids"])
    with torch.no_grad():
        cache = model(tokens, past_key_values=transformers.DynamicCache(), use_cache=True)
    tensors = cached_tensors(cache.past_key_values)
    earlier = {f"past_{i}": tensor[:, :, :past].numpy().copy() for i, tensor in enumerate(tensors)}
    return feeds | {"input_ids": feeds["input_ids"][:, past:].copy()} | earlier


def dynamic_axes(name: str, cache: bool) -> dict[int, str]:
    if name == "pixel_values":
        return {0: "batch"}
    if name.startswith("past"):
        return {0: "batch", 2: "past"}
    length = {"decoder_input_ids": "target", "attention_mask": "total" if cache else "seq"}
    return {0: "batch", 1: length.get(name, "seq")}


def build(family: Family, attention: str) -> torch.nn.Module:
    """Weights are large enough for attention to be far from uniform."""
    model_class = getattr(transformers, family.model)
    config = model_class.config_class(**SMALL | family.settings, attn_implementation=attention)
    torch.manual_seed(0)
    model = model_class(config).eval()
    for parameter in model.parameters():
        spread = parameter.shape[-1] ** -0.5 if parameter.ndim > 1 else 0.1
        parameter.data += torch.randn_like(parameter) * spread * 0.7
    return model


def export(family: Family, folder: Path, exporter: str, attention: str, cache: bool) -> None:
    inner = build(family, attention)

    def feeds_for(batch: int, length: int, past: int) -> dict[str, Any]:
        feeds = make_feeds(family.inputs, batch, length)
        return split_off_past(inner, feeds, past) if cache else feeds

    example = feeds_for(2, 9, 4)
    model = ByName(inner, [name for name in example if not name.startswith("past")]).eval()
    axes = {name: dynamic_axes(name, cache) for name in example}
    dynamo = exporter == "dynamo"
    shapes = {"dynamic_shapes": (tuple(axes.values()),)} if dynamo else {"dynamic_axes": axes}
    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        model,
        tuple(map(torch.from_numpy, example.values())),
        folder / "model.onnx",
        input_names=list(example),
        output_names=["hidden", *(f"present_{i}" for i in range(2 * LAYERS) if cache)],
        opset_version=18 if dynamo else 17,
        dynamo=dynamo,
        optimize=False,
        external_data=False,
        verbose=False,
        **shapes,
    )
    for index, sizes in enumerate([(1, 7, 0), (3, 11, 6), (2, 8, 7)]):
        np.savez(folder / f"feeds_{index}.npz", **feeds_for(*sizes))
    facts = {"source": family.model, "exporter": exporter, "attention": family.blocks}
    (folder / "case.json").write_text(json.dumps(facts) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--exporter", choices=["torchscript", "dynamo"], required=True)
    parser.add_argument("--attention", choices=["eager", "sdpa"], default="eager")
    parser.add_argument("--cache", action="store_true", help="for decoders")
    args = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    for name in args.families:
        folder = args.out / f"{name}_{args.attention}_{args.exporter}{'_cache' * args.cache}"
        try:
            export(FAMILIES[name], folder, args.exporter, args.attention, args.cache)
            print("wrote", folder.name, flush=True)
        except Exception as error:  # noqa: BLE001 (not every family exports in every way)
            print("skipped", folder.name, str(error).strip()[:100], flush=True)


if __name__ == "__main__":
    main()
