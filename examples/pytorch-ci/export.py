"""Export a small text classifier: python export.py MODEL.onnx"""

import sys

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

VOCABULARY, WIDTH, HEADS, LAYERS, CLASSES = 1000, 64, 4, 2, 3


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.mlp_norm = nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        parts = self.qkv(x).chunk(3, dim=-1)
        q, k, v = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
        context = scaled_dot_product_attention(q, k, v, attn_mask=visible)
        x = self.attention_norm(x + self.out(context.transpose(1, 2).flatten(2)))
        x = self.mlp_norm(x + self.mlp(x))
        return x


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        x = self.embedding(input_ids)
        for block in self.blocks:
            x = block(x, attention_mask[:, None, None, :].bool())
        logits: Tensor = self.head(x[:, 0])
        return logits


def export(path: str) -> None:
    torch.manual_seed(0)
    tokens = torch.randint(VOCABULARY, (2, 8))
    axes = {0: "batch", 1: "sequence"}
    torch.onnx.export(
        Classifier().eval(),
        (tokens, torch.ones_like(tokens)),
        path,
        input_names=["input_ids", "attention_mask"],
        output_names=["logits"],
        dynamic_shapes=(axes, axes),
        external_data=False,
    )


if __name__ == "__main__":
    export(sys.argv[1])
