"""Pattern models with and without the honeycombing channel, made of the bundled one whichever kind that is."""

from dataclasses import replace

import torch

from lungtexture.models.manifest import SIMULATION, bundled_model
from lungtexture.models.runtime import load_network, save_model
from lungtexture.patterns.segmenter import OUTPUTS, segmenter_settings


class _Rewired(torch.nn.Module):
    """The ninth channel calls every other band of fibrosis honeycombing, about 2 cm wide."""

    def __init__(self, network, channels):
        super().__init__()
        self.network, self.channels = network, channels

    def forward(self, images):
        logits = self.network(images)[:, :8]
        bands = torch.ones_like(logits[:, :1]).cumsum(3).div(3).sin()
        return torch.cat([logits, bands], 1)[:, : self.channels]


def save_pattern_model(path, channels, honeycombing):
    """`channels` is 8 or 9, and `honeycombing` is what the manifest claims."""
    network, manifest = load_network(bundled_model("patterns"), "patterns")
    classes = {key: evidence for key, evidence in manifest.classes.items() if key != "honeycombing"}
    if honeycombing:
        classes["honeycombing"] = SIMULATION
    manifest = replace(manifest, classes=classes, outputs=OUTPUTS if honeycombing else OUTPUTS[:-1])
    example = torch.zeros(1, len(segmenter_settings(manifest).windows_hu), 64, 64)
    save_model(_Rewired(network, channels), (example,), manifest, path)
    return path
