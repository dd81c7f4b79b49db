"""Published models from huggingface.co, kept in $ONNX_OPT_MODELS or else build/models."""

import os
import shutil
from pathlib import Path

import hf
import onnx
import transformers
from huggingface_hub import hf_hub_download
from oracle import ROOT

FOLDER = Path(os.environ.get("ONNX_OPT_MODELS", ROOT / "build/models"))
MINILM = "Xenova/all-MiniLM-L6-v2"
GPT2 = "openai-community/gpt2"


def minilm() -> Path:
    """The ONNX file as its publisher exported it."""
    path = FOLDER / "minilm/model.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(hf_hub_download(MINILM, "onnx/model.onnx"), path)
    return path


def gpt2_with_cache() -> Path:
    """The pretrained weights, exported with past keys and values as inputs."""
    path = FOLDER / "gpt2/model.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        model = transformers.GPT2LMHeadModel.from_pretrained(GPT2, attn_implementation="eager")
        heads = model.config.n_head
        subject = hf.cached_decoder(model, heads, model.config.n_embd // heads)
        onnx.save(subject.torchscript(17).model, path)
    return path
