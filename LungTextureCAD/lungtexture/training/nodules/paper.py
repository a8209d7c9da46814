"""The network of "Convolutional Neural Network Architectures for Texture Classification of Pulmonary Nodules".

The paper's thirteen tests are its options. The layer sizes are ours, since the paper gives them only in a figure.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample

from lungtexture.nodules.classes import TEXTURE_NAMES
from lungtexture.nodules.cube import CUBE_MIDDLE, CUBE_VOXELS

TEST_ANGLES = tuple(11.25 * turn for turn in range(8))
CROPPED_PIXELS = 32
_SCALES = (1 / 3, 2 / 3, 1.0)
_CHANNELS = (1, 8, 16, 16, 16)
_KERNEL_PIXELS = 3
_HIDDEN_UNITS = 32
_DROPOUT = 0.3
_INPUT_GAIN = 4
_LEAST_PROBABILITY = 1e-9
_L, _P, _S = torch.eye(3)
# Each plane's two directions: the three middle planes, then the six through opposite edges of the cube.
_PLANES = [(_L, _P), (_L, _S), (_P, _S)] + [
    (axis, (one + sign * other) / math.sqrt(2))
    for axis, one, other in ((_L, _P, _S), (_P, _L, _S), (_S, _L, _P))
    for sign in (1, -1)
]


@dataclass(frozen=True)
class Recipe:
    """`joined` is 2.5D, with the planes' features concatenated; otherwise it is 2D, with their scores averaged."""

    planes: int = 3
    joined: bool = True
    cropped: bool = False
    scales: bool = False

    def __str__(self) -> str:
        if self.cropped:
            extent = "cropped"
        elif self.scales:
            extent = "three scales"
        else:
            extent = "with context"
        planes = "1 plane" if self.planes == 1 else f"{self.planes} planes"
        return f"{planes}, {'2.5D' if self.joined else '2D'}, {extent}"


class Planes(nn.Module):
    """Cuts a recipe's planes from cubes turned about S by each of some angles: [n, angles, planes, rows, columns]."""

    bases: Tensor
    steps: Tensor

    def __init__(self, recipe: Recipe, degrees: tuple[float, ...]) -> None:
        super().__init__()
        self.cropped = recipe.cropped
        self.angles = len(degrees)
        scales = _SCALES if recipe.scales else (1.0,)
        planes = torch.stack([scale * torch.stack(plane) for scale in scales for plane in _PLANES[: recipe.planes]])
        turns = torch.stack([_turn_about_s(math.radians(angle)) for angle in degrees])
        self.count = len(planes) * len(degrees)
        self.register_buffer("bases", (planes @ turns[:, None]).flatten(0, 1))
        self.register_buffer("steps", torch.arange(CUBE_VOXELS).float())

    def forward(self, cubes: Tensor, outlines: Tensor) -> Tensor:
        offsets = self.steps[:, None] - CUBE_MIDDLE
        across = offsets * self.bases[:, None, 0]
        down = offsets * self.bases[:, None, 1]
        grid = across[:, None] + down[:, :, None]
        # Only subsolid nodules are turned in training, so empty corners would give their class away.
        within = grid.square().sum(dim=3) < (CUBE_MIDDLE - 1) ** 2
        grid = _normalised(grid + CUBE_MIDDLE)[None]
        images = grid_sample(cubes[None], grid, align_corners=False)[0] * within
        if self.cropped:
            masks = grid_sample(outlines[None], grid, align_corners=False)[0] >= 0.5
            images = self._fitted(images, masks)
        return images.unflatten(1, (self.angles, -1))

    def _fitted(self, images: Tensor, masks: Tensor) -> Tensor:
        """Each plane cropped to its outline's box and resized."""
        shares = (self.steps[:CROPPED_PIXELS] + 0.5) / CROPPED_PIXELS
        axes = []
        for covered in (masks.any(dim=2), masks.any(dim=3)):
            places = torch.where(covered, self.steps, CUBE_MIDDLE).flatten(0, 1)
            low = places.amin(dim=1, keepdim=True) - 0.5
            high = places.amax(dim=1, keepdim=True) + 0.5
            axes.append(_normalised(low + shares * (high - low)))
        grid = torch.stack(torch.broadcast_tensors(axes[0][:, None], axes[1][:, :, None]), dim=3)
        fitted = grid_sample(images.flatten(0, 1)[:, None], grid, align_corners=False)
        return fitted[:, 0].unflatten(0, (-1, self.count))


class PaperHead(nn.Module):
    """Four convolutions with pooling, shared by the planes, and two dense layers with dropout."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.planes = Planes(recipe, TEST_ANGLES)
        self.joined = recipe.joined
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(_CHANNELS):
            layers += [nn.Conv2d(inputs, outputs, _KERNEL_PIXELS, padding=1), nn.MaxPool2d(2), nn.ReLU()]
        self.bottom = nn.Sequential(*layers, nn.Flatten())
        self.count = recipe.planes * (len(_SCALES) if recipe.scales else 1)
        pixels = CROPPED_PIXELS if recipe.cropped else CUBE_VOXELS
        poolings = len(_CHANNELS) - 1
        width = _CHANNELS[-1] * (pixels // 2**poolings) ** 2
        joined = width * (self.count if recipe.joined else 1)
        self.top = nn.Sequential(
            nn.Dropout(_DROPOUT),
            nn.Linear(joined, _HIDDEN_UNITS),
            nn.ReLU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(_HIDDEN_UNITS, len(TEXTURE_NAMES)),
        )

    def forward(self, cubes: Tensor, masks: Tensor) -> Tensor:
        return self.averaged(self.planes(cubes, masks[:, 0]))

    def logits(self, planes: Tensor) -> Tensor:
        """[n, votes, 3] for planes [n, planes, rows, columns]: one vote if they are joined, and else one a plane."""
        images = _INPUT_GAIN * planes.flatten(0, 1)[:, None] - 1
        features = self.bottom(images).unflatten(0, (-1, self.count))
        return self.top(features.flatten(1)[:, None] if self.joined else features)

    def averaged(self, turned: Tensor) -> Tensor:
        """The log of the mean probabilities over the votes and the test angles."""
        votes = self.logits(turned.flatten(0, 1)).softmax(dim=2).unflatten(0, (-1, len(TEST_ANGLES)))
        return votes.mean(dim=(1, 2)).clamp(min=_LEAST_PROBABILITY).log()


def _turn_about_s(radians: float) -> Tensor:
    cos = math.cos(radians)
    sin = math.sin(radians)
    return torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _normalised(index: Tensor) -> Tensor:
    return (2 * index + 1) / CUBE_VOXELS - 1
