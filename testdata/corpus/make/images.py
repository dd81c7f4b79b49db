"""Image models: the VAE decoder, a UNet, ViT and ResNet."""

from __future__ import annotations

import diffusers
import hf
import torch
from harness import Built, Call, Subject, case, randomise
from inputs import IMAGES, Plan, floats, integers, sizes

IMAGE_OUT = ("batch", 3, "out_height", "out_width")


def autoencoder_decoder(
    channels: tuple[int, ...], layers: int, groups: int, plan: Plan = IMAGES
) -> Subject:
    vae = diffusers.AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * len(channels),
        up_block_types=("UpDecoderBlock2D",) * len(channels),
        block_out_channels=channels,
        layers_per_block=layers,
        norm_num_groups=groups,
        latent_channels=4,
    )
    module = Call(randomise(vae), lambda model, latent: model.decode(latent).sample)
    return Subject(
        module,
        [floats("latent_sample", "batch", 4, "height", "width")],
        {"sample": IMAGE_OUT},
        plan,
    )


@case("hf4", attention=1)
def vae_decoder() -> Built:
    """AutoencoderKL decoder, scaled_dot_product_attention (diffusers 0.35)"""
    return autoencoder_decoder((16, 32), layers=1, groups=4).torchscript(17)


@case("torch1", attention=1)
def vae_decoder_baddbmm() -> Built:
    """AutoencoderKL decoder, single-head baddbmm attention block (diffusers 0.11, torch 1.12)"""
    return autoencoder_decoder((16, 32), layers=1, groups=4).torchscript(14)


@case("torch1", attention=1)
def vae_attention_baddbmm() -> Built:
    """VAE AttentionBlock, 4 heads folded into batch, Mul then Add of zeros (diffusers 0.11, torch 1.12)"""
    block = diffusers.models.attention.AttentionBlock(48, num_head_channels=12, norm_num_groups=8)
    dims = ("batch", 48, "height", "width")
    return Subject(
        randomise(block), [floats("hidden_states", *dims)], {"output": dims}, IMAGES
    ).torchscript(14)


@case("hf4", attention=1, full=True)
def sd_vae_decoder() -> Built:
    """Stable Diffusion VAE decoder, latent 1x4x32x32 (diffusers 0.35)"""
    plan = Plan(IMAGES.trace, [sizes(batch=1, height=32, width=32)])
    return autoencoder_decoder((128, 256, 512, 512), layers=2, groups=32, plan=plan).torchscript(17)


@case("hf4", attention=8)
def unet_2d_condition() -> Built:
    """UNet2DConditionModel, self and cross attention, GEGLU, time embedding (diffusers 0.35)"""
    unet = diffusers.UNet2DConditionModel(
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        block_out_channels=(16, 16),
        layers_per_block=1,
        norm_num_groups=4,
        attention_head_dim=2,
        cross_attention_dim=12,
        time_embedding_dim=24,
    )
    dims = ("batch", 4, "height", "width")
    inputs = [
        floats("sample", *dims),
        integers("timestep", 1, 1000, "batch"),
        floats("encoder_hidden_states", "batch", "src", 12),
    ]
    module = Call(randomise(unet), lambda model, *args: model(*args).sample)
    return Subject(module, inputs, {"out_sample": dims}, IMAGES).torchscript(17)


def vit(attention: str) -> Subject:
    model = hf.build(
        "ViTModel",
        attention,
        hidden_size=48,
        num_hidden_layers=2,
        num_attention_heads=3,
        intermediate_size=80,
        image_size=16,
        patch_size=4,
    )
    inputs = [floats("pixel_values", "batch", 3, 16, 16)]
    return Subject.by_keyword(model, inputs, {"last_hidden_state": ("batch",)}, IMAGES)


@case("hf5", attention=2)
def vit_dynamo() -> Built:
    """ViTModel, scaled_dot_product_attention without a mask, optimize=False (transformers 5.17)"""
    return vit("sdpa").dynamo(18)


@case("hf4", attention=0)
def resnet_batchnorm() -> Built:
    """ResNet classifier with BatchNormalization left unfused (transformers 4.52)"""
    model = hf.build(
        "ResNetForImageClassification",
        embedding_size=16,
        hidden_sizes=[16, 32],
        depths=[2, 2],
        layer_type="basic",
        num_labels=10,
    )
    plan = Plan(
        sizes(batch=2, height=32, width=32),
        [
            sizes(batch=1, height=32, width=32),
            sizes(batch=3, height=24, width=40),
            sizes(batch=2, height=17, width=29),
        ],
    )
    subject = Subject.by_keyword(
        model, [floats("pixel_values", "batch", 3, "height", "width")], {"logits": ("batch",)}, plan
    )
    return subject.torchscript(
        13, do_constant_folding=False, training=torch.onnx.TrainingMode.PRESERVE
    )
