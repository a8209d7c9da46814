"""The shipped segmenter, and the AlexNet of Gao et al."""

import torch
from torch import nn

from lungtexture.patterns.classes import PATTERNS
from lungtexture.patterns.sampling import WINDOWS
from lungtexture.patterns.segmenter import HONEYCOMB

PIXEL_MM = 1.0
OUTPUT_STRIDE = 2
PARENCHYMA_WINDOW = (-1024, -700)
"""The paper's windows give the whole range from a hole to faint ground glass a fifth of their contrast."""
SEGMENTER_WINDOWS = (*WINDOWS, PARENCHYMA_WINDOW)


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = dilation * ((size - 1) // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)
    )


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(_convolution(width, width, dilation=dilation), _convolution(width, width)[:2])

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.body(features) + features)


class Segmenter(nn.Module):
    """A U-Net over 2, 4, 8 and 16 mm pixels, whose dilated bottom sees the whole chest."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                nn.Sequential(_convolution(OUTPUT_STRIDE**2 * len(SEGMENTER_WINDOWS), 32), _convolution(32, 32)),
                nn.Sequential(_convolution(32, 48, stride=2), _Residual(48)),
                nn.Sequential(_convolution(48, 80, stride=2), _Residual(80)),
                nn.Sequential(_convolution(80, 112, stride=2), _Residual(112, 2), _Residual(112, 4)),
            ]
        )
        self.narrow = nn.ModuleList([_convolution(wide, width, 1) for wide, width in ((112, 80), (80, 48), (48, 32))])
        self.up = nn.ModuleList([_convolution(80, 80), _convolution(48, 48), _convolution(32, 16)])
        self.head = nn.Conv2d(16, HONEYCOMB + 1, 1)

    def take_weights(self, stored: dict[str, torch.Tensor]) -> None:
        """From a stored segmenter. A last window or output that it lacks starts with weights of 0."""
        grown = {name: torch.zeros_like(values) for name, values in self.state_dict().items()}
        for name, values in stored.items():
            grown[name][tuple(map(slice, values.shape))] = values
        self.load_state_dict(grown)

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        # Folding 2 x 2 pixels into channels keeps all detail at a quarter of the cost.
        features = nn.functional.pixel_unshuffle(channels - 0.5, OUTPUT_STRIDE)
        features = features.contiguous(memory_format=torch.channels_last)
        skips = []
        for stage in self.down:
            features = stage(features)
            skips.append(features)
        for narrow, up, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            features = up(nn.functional.interpolate(narrow(features), scale_factor=2.0).add_(skip))
        logits: torch.Tensor = self.head(features)
        return logits


class PaperNetwork(nn.Module):
    """AlexNet with six outputs. Its layers are named as torchvision's, whose ImageNet weights therefore load."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        shapes = ((3, 64, 11, 4, 2), (64, 192, 5, 1, 2), (192, 384, 3, 1, 1), (384, 256, 3, 1, 1), (256, 256, 3, 1, 1))
        for index, shape in enumerate(shapes):
            layers += [nn.Conv2d(*shape), nn.ReLU(True), *([nn.MaxPool2d(3, 2)] if index in (0, 1, 4) else [])]
        self.features = nn.Sequential(*layers)
        self.classifier = nn.Sequential(
            nn.Dropout(),
            nn.Linear(256 * 6 * 6, 4096),
            nn.ReLU(True),
            nn.Dropout(),
            nn.Linear(4096, 4096),
            nn.ReLU(True),
            nn.Linear(4096, len(PATTERNS)),
        )
        for layer in (*self.features, *list(self.classifier)[:-1]):
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.classifier(self.features((channels - 0.45) / 0.225).flatten(1))
        return logits
