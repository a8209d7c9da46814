"""Findings without a model or a scan."""

from lungtexture.models.manifest import ModelStamp
from lungtexture.nodules.classes import TEXTURE_NAMES
from lungtexture.nodules.guidelines import FLEISCHNER, LUNG_RADS, GuidelineChoice, suggest
from lungtexture.nodules.result import NoduleFindings, NoduleSizes, Overrides

RADS = GuidelineChoice(LUNG_RADS)
LOW, HIGH, ANY_RISK = (GuidelineChoice(FLEISCHNER, risk) for risk in ("low", "high", None))
STAMP = ModelStamp("test", "1", "", TEXTURE_NAMES, (), "")
_MEASURED = ("calcified", "gapped", "cut_off", "cavity", "spiculation_probability", "status")


def nodule(model_texture, size, core=0.0, elongation=1.0, at=(0.0, 0.0, 0.0), **said):
    """`said` are overrides, and what else the model has found. `elongation` is the long axis over the diameter."""
    measured = {name: said.pop(name) for name in _MEASURED if name in said}
    sizes = NoduleSizes(size * elongation, size * (2 - elongation), size, 100.0, 0.0, core, 20.0) if size else None
    return NoduleFindings(
        at, at, model_texture, (0.1, 0.2, 0.7), 1.0, sizes, 1.0, STAMP, overrides=Overrides(**said), **measured
    )


def only(findings, choice):
    return suggest([findings], choice)[0]
