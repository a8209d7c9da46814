"""A CNN on a nodule's heaviest axial section: two stages of ResNet-18, pooled in and around the outline."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, grid_sample, max_pool2d

from lungtexture.errors import LungTextureError
from lungtexture.nodules.cube import CUBE_VOXELS

ODDS = 5
"""Log odds: of at least part-solid, of solid, of the texture score, of spiculation, and of the spiculation score."""
SPICULATION = 3
IMAGENET_CREDIT = "ResNet-18's ImageNet weights, as the start of the section network: under their own terms"
_WIDTHS = (64, 128)
_HIDDEN, _DROPOUT = 48, 0.2
_MEAN, _DEVIATION = 0.3, 0.25
"""Of sections, in the cube's window."""
_FIELD_PER_WIDTH, _SMALLEST_FIELD = 2.0, 0.5
"""The network sees twice the nodule's width, and at least half of the cube."""
_FEWEST_PIXELS, _USUAL_PIXELS = 9, 55
_TINY = 1e-5


class _Block(nn.Module):
    """Named as in torchvision and timm, whose weights therefore load."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu()))
        return torch.relu(change + self.downsample(features))


class SectionNetwork(nn.Module):
    turns: Tensor
    lattice: Tensor

    def __init__(self) -> None:
        super().__init__()
        narrow, wide = _WIDTHS
        self.conv1 = nn.Conv2d(1, narrow, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(narrow)
        self.layer1 = nn.Sequential(_Block(narrow, narrow), _Block(narrow, narrow))
        self.layer2 = nn.Sequential(_Block(narrow, wide, 2), _Block(wide, wide))
        self.top = nn.Sequential(
            nn.Dropout(_DROPOUT), nn.Linear(2 * sum(_WIDTHS) + 1, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, ODDS)
        )
        self.register_buffer("turns", torch.tensor([[[1.0, 0], [0, 1]], [[0, -1], [-1, 0]]]))
        steps = (2 * torch.arange(CUBE_VOXELS) + 1) / CUBE_VOXELS - 1
        self.register_buffer("lattice", torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2))

    def take_imagenet_weights(self, path: Path) -> None:
        """From a ResNet-18 in the safetensors format. Its three colours are added into our one."""
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        try:
            stored = load_file(path)
            stored["conv1.weight"] = stored["conv1.weight"].sum(dim=1, keepdim=True)
            wanted = [name for name in self.state_dict() if name.startswith(("conv1", "bn1", "layer"))]
            self.load_state_dict({name: stored[name] for name in wanted}, strict=False)
        except (OSError, SafetensorError, KeyError, RuntimeError) as error:
            raise LungTextureError(f"{path} holds no ResNet-18. Give its weights as a .safetensors file.") from error

    def forward(self, sections: Tensor) -> Tensor:
        """[n, ODDS] for sections with their outlines [n, 2, rows, columns]: the mean as they lie and turned over."""
        both = self.odds(sections.repeat_interleave(2, dim=0), self.turns.repeat(sections.shape[0], 1, 1))
        return both.unflatten(0, (-1, 2)).mean(dim=1)

    def odds(self, sections: Tensor, turns: Tensor) -> Tensor:
        """For sections that are each first moved by a 2 x 2 matrix."""
        area = sections[:, 1].sum(dim=(1, 2)).clamp(min=_FEWEST_PIXELS)
        field = (_FIELD_PER_WIDTH * area.sqrt() / CUBE_VOXELS).clamp(_SMALLEST_FIELD, 1)
        with torch.autocast(sections.device.type, enabled=False):  # 16 bits would misplace pixels.
            grid = self.lattice @ (turns * field[:, None, None])[:, None]
        image, outline = grid_sample(sections, grid, padding_mode="reflection", align_corners=False).split(1, dim=1)
        image = ((image - _MEAN) / _DEVIATION).contiguous(memory_format=torch.channels_last)
        fine = self.layer1(max_pool2d(self.bn1(self.conv1(image)).relu(), 3, 2, 1))
        coarse = self.layer2(fine)
        pooled = [*_pooled(fine, avg_pool2d(outline, 4)), *_pooled(coarse, avg_pool2d(outline, 8))]
        odds: Tensor = self.top(torch.cat([(area / _USUAL_PIXELS).log()[:, None], *pooled], dim=1))
        return odds


def _pooled(features: Tensor, outline: Tensor) -> list[Tensor]:
    """The mean features within an outline, and in the ring around it."""
    ring = max_pool2d(outline, 3, 1, 1) - outline
    return [(features * each).sum(dim=(2, 3)) / each.sum(dim=(2, 3)) for each in (outline + _TINY, ring + _TINY)]
