"""The finder, the judge, and the network that holds both."""

import torch
from torch import Tensor, nn

from lungtexture.nodules.search.settings import BLOCK_MULTIPLE, CELL_VOXELS, LEVELS, MAP_CHANNELS, SearchSettings

_MIDDLE_HU, _SPREAD_HU = -700, 400
_HAZE_WINDOW, _HAZE_MIDDLE, _HAZE_GAIN = (-0.75, 0.25), -0.35, 3
"""From -1000 to -600 HU, in which no vessel outshines ground glass. The finder has too few layers to learn that."""
_FIRST_LOGIT = -5.0
"""Nearly every cell is no nodule."""
_FOLDED = 8
_USUAL_MM = 8.0


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, padding: int | None = None) -> nn.Sequential:
    padding = (kernel - 1) // 2 if padding is None else padding
    convolution = nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


def _folded(hu: Tensor) -> Tensor:
    """Each 2 x 2 x 2 voxels as channels: full detail at an eighth of the positions."""
    values = (hu[:, 0] - _MIDDLE_HU) / _SPREAD_HU
    blocks = values.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
    return blocks.permute(0, 1, 3, 5, 2, 4, 6).flatten(4).permute(0, 4, 1, 2, 3)


class _Residual(nn.Module):
    """It starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_layer(width, width), _layer(width, width)[:2])
        nn.init.zeros_(self.get_parameter("body.1.1.weight"))

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu_(self.body(features) + features)


class Finder(nn.Module):
    """Marks nodules of about 2 to 12 voxels, with an answer for each cell."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(2 * _FOLDED, 16), _layer(16, 32, CELL_VOXELS // 2, 2))
        self.level = nn.Linear(LEVELS, 32, bias=False)
        self.cells = _layer(32, 32)
        self.wide = nn.Sequential(_layer(32, 48, 2, 2), _layer(48, 48), nn.Conv3d(48, 32, 1))
        self.head = nn.Sequential(_layer(32, 32), nn.Conv3d(32, MAP_CHANNELS, 1))
        with torch.no_grad():
            self.get_parameter("head.1.bias")[0] = _FIRST_LOGIT

    def forward(self, blocks: Tensor, levels: Tensor) -> Tensor:
        values = _folded(blocks)
        haze = (values.clamp(*_HAZE_WINDOW) - _HAZE_MIDDLE) * _HAZE_GAIN
        features = self.fine(torch.cat([values, haze], dim=1)) + self.level(levels)[:, :, None, None, None]
        features = features + self.cells(features)
        wide = nn.functional.interpolate(self.wide(features), scale_factor=2.0)
        maps: Tensor = self.head(features + wide)
        return maps


class Judge(nn.Module):
    """Says whether the thing in the middle of a patch is a nodule.

    It gets no wider view. Most real nodules come in stacks, which have none, so it would learn that what has
    surroundings is a nodule only if it looks pasted.
    """

    def __init__(self) -> None:
        super().__init__()
        self.detail = nn.Sequential(
            _layer(_FOLDED, 24, padding=0),
            _layer(24, 32, padding=0),
            _layer(32, 48, 2, 2),
            _layer(48, 64),
            _layer(64, 96, padding=0),
        )
        self.deeper = nn.ModuleList([nn.Identity(), _Residual(32), nn.Identity(), _Residual(64), nn.Identity()])
        self.size = nn.Linear(1, 96)
        self.joined = nn.Linear(96, 96)
        self.answer = nn.Linear(96, 1)

    def forward(self, details: Tensor, sizes: Tensor) -> Tensor:
        features = _folded(details)
        for layer, deeper in zip(self.detail, self.deeper, strict=True):
            features = deeper(layer(features))
        features = self.joined(features.mean((2, 3, 4)))
        logits: Tensor = self.answer((features + self.size((sizes[:, None] / _USUAL_MM).log())).relu())
        return logits[:, 0]


class SearchNetwork(nn.Module):
    """What `search_nodules` runs."""

    def __init__(self) -> None:
        super().__init__()
        self.finder = Finder()
        self.judge = Judge()

    def forward(self, blocks: Tensor, levels: Tensor, details: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        return self.finder(blocks, levels), self.judge(details, sizes)


def example_inputs(settings: SearchSettings) -> tuple[Tensor, ...]:
    """For tracing."""
    blocks, details = (torch.zeros(1, 1, side, side, side) for side in (2 * BLOCK_MULTIPLE, settings.detail_voxels))
    return blocks, torch.eye(LEVELS)[:1], details, torch.ones(1)
