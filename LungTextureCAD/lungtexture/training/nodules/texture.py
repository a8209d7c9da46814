"""The shipped texture head: an ensemble of small networks on HU statistics, joined with a CNN, and calibrated."""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, silu

from lungtexture.training.nodules.section_network import SPICULATION, SectionNetwork
from lungtexture.training.nodules.statistics import FEATURES, Statistics

HIDDEN = 32
EXAMPLES = 800
TEXTURE_ODDS = 3
"""Log odds: of at least part-solid, of solid, and (to aid training) of the score itself."""
SECTION_VOTE = 1 / 3
"""The CNN's share. Alone it is a little worse than the statistics, and together they beat either."""
_FARTHEST_DEVIATIONS = 5
_FIRST_WEIGHTS = 0.5


class TextureHead(nn.Module):
    """Predicts on which side of each class boundary the readers' mean score lies, and turns that into class logits.

    `calibration` has the slopes of the two log odds in its first row, and their offsets in its second. `examples` are
    the features of some training nodules, on which later adaptation keeps the answers as they were. A head that
    `judges_spiculation` gives its log odds after the classes.
    """

    examples: Tensor
    mean: Tensor
    spread: Tensor
    calibration: Tensor

    def __init__(self, members: int, sections: SectionNetwork | None, judges_spiculation: bool = False) -> None:
        super().__init__()
        self.statistics = Statistics()
        self.sections = sections
        self.judges_spiculation = judges_spiculation
        self.hidden = nn.Parameter(torch.randn(members, FEATURES, HIDDEN) * _FIRST_WEIGHTS / FEATURES**0.5)
        self.hidden_bias = nn.Parameter(torch.zeros(members, 1, HIDDEN))
        self.output = nn.Parameter(torch.randn(members, HIDDEN, TEXTURE_ODDS) * _FIRST_WEIGHTS / HIDDEN**0.5)
        self.output_bias = nn.Parameter(torch.ones(members, 1, TEXTURE_ODDS))
        self.register_buffer("examples", torch.zeros(EXAMPLES, FEATURES))
        self.register_buffer("mean", torch.zeros(FEATURES))
        self.register_buffer("spread", torch.ones(FEATURES))
        self.register_buffer("calibration", torch.tensor([[1.0, 1.0], [0.0, 0.0]]))

    def forward(self, cubes: Tensor, masks: Tensor) -> Tensor:
        features, sections = self.statistics(cubes, masks)
        odds = self.members(self.standardised(features)).mean(dim=0)
        if self.sections is None:
            return class_logits(odds, self.calibration)
        seen = self.sections(sections)
        logits = class_logits(joined(odds, seen), self.calibration)
        if not self.judges_spiculation:
            return logits
        return torch.cat([logits, seen[:, SPICULATION, None]], dim=1)

    def standardised(self, features: Tensor) -> Tensor:
        return ((features - self.mean) / self.spread).clamp(-_FARTHEST_DEVIATIONS, _FARTHEST_DEVIATIONS)

    def members(self, standardised: Tensor) -> Tensor:
        """[members, n, TEXTURE_ODDS]."""
        return silu(standardised @ self.hidden + self.hidden_bias) @ self.output + self.output_bias


def stored_head(weights: dict[str, Tensor], judges_spiculation: bool) -> TextureHead:
    """From a stored model's. One of release 0.1.0 has no CNN, and limits where ours has a calibration."""
    sections = SectionNetwork() if any(name.startswith("sections.") for name in weights) else None
    head = TextureHead(len(weights["hidden"]), sections, judges_spiculation)
    if "limits" in weights:
        weights = weights | {"calibration": torch.stack([torch.ones(2), -weights["limits"]])}
    head.load_state_dict({name: weights[name] for name in head.state_dict()})
    return head


def joined(of_statistics: Tensor, of_sections: Tensor) -> Tensor:
    return (1 - SECTION_VOTE) * of_statistics + SECTION_VOTE * of_sections[..., :TEXTURE_ODDS]


def class_logits(odds: Tensor, calibration: Tensor) -> Tensor:
    """The log probabilities of non-solid, part-solid and solid."""
    at_least_part_solid, solid = (odds[:, :2] * calibration[0] + calibration[1]).unbind(dim=1)
    dense = logsigmoid(at_least_part_solid)
    return torch.stack([logsigmoid(-at_least_part_solid), dense + logsigmoid(-solid), dense + logsigmoid(solid)], dim=1)
