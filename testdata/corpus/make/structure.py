"""Models whose interest is the file's structure: subgraphs, local functions, external data."""

from __future__ import annotations

import math

import numpy as np
import torch
from harness import Built, Subject, case, randomise
from images import vit
from inputs import TEXT, Input, Plan, floats, sizes
from torch import Tensor, nn

WIDTH, HEADS = 48, 4
SEQUENCE = ("batch", "seq", WIDTH)


class SelfAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.heads, self.head_size, self.scale = HEADS, WIDTH // HEADS, math.sqrt(HEADS / WIDTH)
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def split(self, x: Tensor) -> Tensor:
        return x.view(x.size(0), x.size(1), self.heads, self.head_size).transpose(1, 2)

    def forward(self, x: Tensor) -> Tensor:
        scores = (
            torch.matmul(self.split(self.query(x)), self.split(self.key(x)).transpose(2, 3))
            * self.scale
        )
        context = torch.matmul(scores.softmax(-1), self.split(self.value(x)))
        return self.out(
            context.transpose(1, 2).reshape(x.size(0), x.size(1), self.heads * self.head_size)
        )


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.attention = SelfAttention()
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 80), nn.GELU(), nn.Linear(80, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


class Recurrent(nn.Module):
    """One block, a second repeated `steps` times, then one of two heads. Both subgraphs read outer values."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.repeated = Block(), Block()
        self.left, self.right = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor, steps: Tensor, use_left: Tensor) -> Tensor:
        start = self.first(x)
        state = start
        for _ in range(int(steps)):
            state = 0.5 * (self.repeated(state) + start)
        if bool(use_left):
            result = self.left(state) + start
        else:
            result = torch.tanh(self.right(state))
        return result


@case("hf4", attention=2)
def control_flow() -> Built:
    """Scripted transformer with one attention block in the main graph, one in a Loop body, and an If"""
    inputs = [
        floats("x", *SEQUENCE),
        Input("steps", (), lambda _, __, at: np.array(at.axes["steps"], np.int64)),
        Input("use_left", (), lambda _, __, at: np.array(bool(at.axes["left"]))),
    ]
    plan = Plan(
        sizes(batch=2, seq=6, steps=2, left=1),
        [
            sizes(batch=1, seq=7, steps=1, left=1),
            sizes(batch=3, seq=11, steps=3, left=0),
            sizes(batch=2, seq=19, steps=0, left=1),
        ],
    )
    return Subject(
        torch.jit.script(randomise(Recurrent())), inputs, {"y": SEQUENCE}, plan
    ).torchscript(17)


@case("hf4", attention=2)
def local_functions() -> Built:
    """Two transformer blocks exported as calls to nested local functions (export_modules_as_functions)"""
    subject = Subject(
        randomise(nn.Sequential(Block(), Block())), [floats("x", *SEQUENCE)], {"y": SEQUENCE}, TEXT
    )
    return subject.torchscript(16, export_modules_as_functions={Block, SelfAttention})


@case("hf4", attention=2)
def vit_external_data() -> Built:
    """ViTModel, eager attention, weights in model.onnx.data (transformers 4.52)"""
    built = vit("eager").torchscript(17)
    built.external_data = True
    return built
