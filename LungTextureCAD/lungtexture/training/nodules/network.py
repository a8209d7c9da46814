"""The outliner, and the network that joins it to a texture head."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

from lungtexture.nodules.cube import CUBE_MIDDLE, CUBE_VOXELS, windowed

_CUBIC, _FLAT, _UPRIGHT = (3, 3, 3), (1, 3, 3), (3, 1, 1)
_WIDTHS = (32, 48, 64, 96)
_RADII_VOXELS = (2.0, 4.0, 8.0, 16.0)
"""The network is told how near each voxel is to the click, at these scales."""
_FIRST_MAP_LOGIT = -6.0
"""Nearly all of a cube is no nodule."""
_MASK_STEEPNESS = 3
_FAINT_AND_DENSE_HU = (-650, -300)
"""What is outlined at a click on clear lung is mostly fainter than the first, and a large solid nodule is denser than
the second."""


class _Convolution(nn.Conv3d):
    """Stored as a 2D convolution over each slice and its neighbours: on one cube, torch's 3D one is slow on a CPU."""

    def forward(self, features: Tensor) -> Tensor:
        if not torch.jit.is_tracing():
            return super().forward(features)
        slices = features.permute(0, 2, 3, 4, 1)
        step = self.stride[0]
        if self.kernel_size[0] > 1:
            slices = pad(slices, (0, 0, 0, 0, 0, 0, 1, 1))
            slices = torch.cat([slices[:, :-2:step], slices[:, 1:-1:step], slices[:, 2::step]], dim=4)
        weight = self.weight.transpose(1, 2).flatten(1, 2).contiguous(memory_format=torch.channels_last)
        flat = conv2d(slices.flatten(0, 1).permute(0, 3, 1, 2), weight, self.bias, step, self.kernel_size[1] // 2)
        return flat.permute(0, 2, 3, 1).unflatten(0, (features.shape[0], -1)).permute(0, 4, 1, 2, 3)


def _layer(inputs: int, outputs: int, kernel: tuple[int, int, int] = _CUBIC, stride: int = 1) -> nn.Sequential:
    padding = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
    convolution = _Convolution(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


def _unfolded(features: Tensor) -> Tensor:
    """Channels spread over 2 x 2 x 2 voxels: after a convolution, a transposed one, but several times as fast."""
    blocks = features.permute(0, 2, 3, 4, 1).unflatten(4, (2, 2, 2, -1)).permute(0, 1, 4, 2, 5, 3, 6, 7)
    return blocks.flatten(5, 6).flatten(3, 4).flatten(1, 2).permute(0, 4, 1, 2, 3)


class Outliner(nn.Module):
    """A 3D U-Net that outlines the object at the cube's middle and its solid part, and says if it is a nodule.

    It folds each 2 x 2 x 2 voxels into channels, which keeps full detail at an eighth of the positions.
    """

    nearness: Tensor

    def __init__(self) -> None:
        super().__init__()
        top, second, third, bottom = _WIDTHS
        self.stem = _layer(16, top, _FLAT)
        self.place = nn.Conv3d(len(_RADII_VOXELS), top, 1, bias=False)
        self.down = nn.ModuleList(
            [
                _layer(top, top, _FLAT),
                nn.Sequential(_layer(top, second, stride=2), _layer(second, second)),
                nn.Sequential(_layer(second, third, stride=2), _layer(third, third)),
                nn.Sequential(_layer(third, bottom, stride=2), _layer(bottom, bottom)),
            ]
        )
        self.widen = nn.ModuleList(
            _Convolution(narrow, 8 * wide, 1, bias=False)
            for narrow, wide in ((bottom, third), (third, second), (second, top))
        )
        self.up = nn.ModuleList(
            [
                _layer(third, third),
                _layer(second, second),
                nn.Sequential(_layer(top, top, _UPRIGHT), _layer(top, top, _FLAT)),
            ]
        )
        self.maps = _Convolution(top, 16, 1)
        nn.init.constant_(self.get_parameter("maps.bias"), _FIRST_MAP_LOGIT)
        self.presence = nn.Sequential(nn.Linear(sum(_WIDTHS) + bottom, 64), nn.ReLU(), nn.Linear(64, 1))
        squares = (torch.arange(0.5, CUBE_VOXELS, 2) - CUBE_MIDDLE) ** 2
        distance = (squares[:, None, None] + squares[:, None] + squares).sqrt()
        nearness = torch.stack([4 * torch.exp(-distance / radius) for radius in _RADII_VOXELS])
        self.register_buffer("nearness", nearness[None])

    def forward(self, cube: Tensor) -> tuple[Tensor, Tensor]:
        half = CUBE_VOXELS // 2
        # The square root spreads out the low values, where ground glass differs from lung.
        both = torch.cat([4 * cube - 1, 4 * cube.sqrt() - 2], dim=1).reshape(-1, 2, half, 2, half, 2, half, 2)
        folded = both.permute(0, 2, 4, 6, 1, 3, 5, 7).reshape(-1, half, half, half, 16).permute(0, 4, 1, 2, 3)
        features = self.stem(folded)
        features = features + self.place(self.nearness)
        skips = []
        for level in self.down:
            features = level(features)
            skips.append(features)
        summary = [features.mean((2, 3, 4)), features[:, :, 2, 2, 2]]
        for widen, level, skip, middle in zip(self.widen, self.up, skips[-2::-1], (4, 8, 16), strict=True):
            features = level(_unfolded(widen(features)) + skip)
            summary.append(features[:, :, middle, middle, middle])
        maps = self.maps(features).permute(0, 2, 3, 4, 1).reshape(-1, half, half, half, 2, 2, 2, 2)
        maps = maps.permute(0, 4, 1, 5, 2, 6, 3, 7).reshape(-1, 2, CUBE_VOXELS, CUBE_VOXELS, CUBE_VOXELS)
        return maps, self.presence(torch.cat(summary, dim=1))[:, 0]


class NoduleNetwork(nn.Module):
    """What `read_nodule` runs. The head, ours or the paper's, takes cubes and their soft masks to texture logits."""

    outline_level: Tensor
    presence_level: Tensor

    def __init__(
        self, outliner: nn.Module, head: nn.Module, outline_level: float = 0.0, presence_level: float = 0.0
    ) -> None:
        """The levels are added to the outline's logits, after the head has seen them, and to a dense nodule's."""
        super().__init__()
        self.outliner = outliner
        self.head = head
        self.register_buffer("outline_level", torch.tensor(outline_level))
        self.register_buffer("presence_level", torch.tensor(presence_level))

    def forward(self, cube: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps, presence = self.outliner(cube)
        maps = maps.float()
        image = cube[:, 0].float()
        masks = soft_masks(maps)
        outputs = self.head(image, masks)
        presence = presence.float() + self.presence_level * _denseness(_mean_within(image, masks[:, 0]))
        maps = torch.stack([maps[:, 0] + self.outline_level, maps[:, 1]], dim=1)
        return maps, presence, outputs


def _mean_within(image: Tensor, outline: Tensor) -> Tensor:
    return (image * outline).flatten(1).sum(dim=1) / (outline.flatten(1).sum(dim=1) + 1)


def _denseness(mean: Tensor) -> Tensor:
    """From 0 for haze, or no outline, to 1 for tissue. Decoys are dense, and only such things are doubted more."""
    faint, dense = windowed(_FAINT_AND_DENSE_HU).tolist()
    return ((mean - faint) / (dense - faint)).clamp(0, 1)


def soft_masks(maps: Tensor) -> Tensor:
    """The outline and the solid part as weights, steep enough for the far voxels to add up to nothing."""
    return torch.sigmoid(_MASK_STEEPNESS * maps.float())
