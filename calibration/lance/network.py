"""The paper's multi-scale FCN (Fig. 10) and the three plain FCNs that it is compared with."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Size = Literal["edge", "paper"]

STAGE_WIDTHS: dict[Size, tuple[int, ...]] = {
    "edge": (8, 16, 32, 48, 64),
    "paper": (64, 128, 256, 512, 512),
}
_STAGE_DEPTHS = (2, 2, 3, 3, 3)
_INPUT_CHANNELS = 3
_PRIOR_LOGIT = -3.0
"""The initial value of every logit, since few pixels are lance."""


def _create_conv_block(
    inputs: int, outputs: int, size: int = 3, dilation: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, 1, dilation * (size // 2), dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _resize_like(features: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(features, like.shape[-2:], mode="bilinear")


class Vgg(nn.Module):
    """VGG16's thirteen convolutions. Gives each stage's features before its pooling."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(
                *(_create_conv_block(width if i else before, width) for i in range(depth))
            )
            for before, width, depth in zip(
                (_INPUT_CHANNELS, *widths), widths, _STAGE_DEPTHS, strict=False
            )
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        features: list[Tensor] = []
        for stage in self.stages:
            features.append(stage(functional.max_pool2d(features[-1], 2) if features else images))
        return features


class PyramidPooling(nn.Module):
    """Fig. 11: adds the context of 1 × 1, 2 × 2 and 4 × 4 regions. Doubles the channels or so."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reducers = nn.ModuleList(nn.Conv2d(width, width // 4, 1) for _ in range(3))
        self.width = width + 3 * (width // 4)

    def forward(self, features: Tensor) -> Tensor:
        levels = [features]
        for regions, reduce in zip((1, 2, 4), self.reducers, strict=True):
            stride = features.shape[-1] // regions
            pooled = functional.avg_pool2d(
                features, features.shape[-1] - (regions - 1) * stride, stride
            )
            levels.append(_resize_like(reduce(pooled).relu(), features))
        return torch.cat(levels, dim=1)


class MultiScaleFcn(nn.Module):
    """Square images in, a lance logit per pixel out."""

    def __init__(self, size: Size = "edge") -> None:
        super().__init__()
        widths = STAGE_WIDTHS[size]
        fine, width = widths[1], widths[2]
        self.vgg = Vgg(widths)
        self.pyramid = PyramidPooling(widths[4])
        self.deep = _create_conv_block(widths[3] + self.pyramid.width, width, 1)
        self.fuse = _create_conv_block(2 * width, width, 1)
        self.refinement = nn.ModuleList(
            nn.Sequential(
                _create_conv_block(width, fine, dilation=4), _create_conv_block(fine, width, 3, 4)
            )
            for _ in range(3)
        )
        self.narrow = _create_conv_block(width, fine, 1)
        # A lance is a few pixels wide, so the last step draws on the second stage as well.
        score = nn.Conv2d(fine, 4, 1)
        assert score.bias is not None
        nn.init.constant_(score.bias, _PRIOR_LOGIT)
        self.head = nn.Sequential(_create_conv_block(fine, fine), score, nn.PixelShuffle(2))

    def forward(self, images: Tensor) -> Tensor:
        _, second, third, fourth, fifth = self.vgg(images)
        deep = self.deep(torch.cat([fourth, _resize_like(self.pyramid(fifth), fourth)], dim=1))
        fused = self.fuse(torch.cat([third, _resize_like(deep, third)], dim=1))
        for pair in self.refinement:
            fused = fused + pair(fused)
        logits: Tensor = self.head(second + _resize_like(self.narrow(fused), second))
        return logits


class PlainFcn(nn.Module):
    """FCN-32s, -16s or -8s of Long, Shelhamer and Darrell (2015), at the `edge` size."""

    def __init__(self, stride: Literal[8, 16, 32]) -> None:
        super().__init__()
        widths = STAGE_WIDTHS["edge"]
        self.vgg = Vgg(widths)
        self.top = nn.Sequential(
            _create_conv_block(widths[4], 128), _create_conv_block(128, 128, 1)
        )
        skips = {32: 0, 16: 1, 8: 2}[stride]
        self.scores = nn.ModuleList(
            nn.Conv2d(width, 1, 1) for width in (128, widths[3], widths[2])[: skips + 1]
        )

    def forward(self, images: Tensor) -> Tensor:
        pool3, pool4, pool5 = (functional.max_pool2d(x, 2) for x in self.vgg(images)[2:])
        logits = self.scores[0](self.top(pool5)) + _PRIOR_LOGIT
        for score, pool in zip(self.scores[1:], (pool4, pool3), strict=False):
            logits = _resize_like(logits, pool) + score(pool)
        return _resize_like(logits, images)
