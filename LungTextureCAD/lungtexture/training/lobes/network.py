"""From a lung's occupancy to its fissures' heights. Layers are channels, so the convolutions are in two dimensions."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from lungtexture.anatomy.lobes.settings import OUTPUTS, LobeSettings

# Swept with the numbers of `recipe`.
WIDTHS = (32, 48, 72, 96)
HEIGHT_CELLS = 4.0
"""The unit of the last layer's heights."""
LEAST_SPREAD_CELLS = 0.1
_PROFILES = 7
_THIN = 1e-3


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.SiLU())


class FissureNetwork(nn.Module):
    """A U-Net that ends at half its input's resolution, since fissures are smooth."""

    layers: torch.Tensor
    places: torch.Tensor

    def __init__(self, settings: LobeSettings) -> None:
        super().__init__()
        self.register_buffer("layers", torch.linspace(-2, 2, settings.layers).reshape(1, -1, 1, 1))
        spans = [torch.linspace(-1.5, 1.5, count) for count in (settings.rows, settings.columns)]
        self.register_buffer("places", torch.stack(torch.meshgrid(*spans, indexing="ij"))[None])
        self.stem = _block(settings.layers + _PROFILES, WIDTHS[0])
        self.down = nn.ModuleList(nn.Sequential(_block(a, b, 2), _block(b, b)) for a, b in pairwise(WIDTHS))
        self.whole = nn.Conv2d(WIDTHS[-1], WIDTHS[-1], 1)
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in pairwise(WIDTHS[:0:-1]))
        self.up = nn.ModuleList(_block(width, width) for width in WIDTHS[-2:0:-1])
        self.head = nn.Conv2d(WIDTHS[1], len(OUTPUTS), 1)

    def forward(self, occupancy: torch.Tensor, is_left: torch.Tensor) -> torch.Tensor:
        features = self.stem(torch.cat([occupancy, self._profiles(occupancy, is_left)], 1))
        skips = []
        for stage in self.down:
            skips.append(features)
            features = stage(features)
        features = features + self.whole(features.mean((2, 3), keepdim=True))
        for narrow, stage in zip(self.narrow, self.up, strict=True):
            features = stage(_doubled(narrow(features)) + skips.pop())
        heights, spreads = _doubled(self.head(features)).chunk(2, 1)
        return torch.cat([HEIGHT_CELLS * heights, LEAST_SPREAD_CELLS + functional.softplus(spreads)], 1)

    def _profiles(self, occupancy: torch.Tensor, is_left: torch.Tensor) -> torch.Tensor:
        """Each column's thickness, middle, top and bottom, its place, and the side."""
        lung = occupancy.clamp(min=0)
        mass = lung.mean(1, keepdim=True)
        middle = (lung * self.layers).mean(1, keepdim=True) / (mass + _THIN)
        side = torch.ones_like(mass) * (2 * is_left[:, :, None, None] - 1)
        places = torch.ones_like(mass) * self.places
        return torch.cat([4 * mass, 2 * middle, 2 * middle + 4 * mass, 2 * middle - 4 * mass, places, side], 1)


def _doubled(features: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="bilinear")
