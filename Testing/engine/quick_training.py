"""Training runs that do the same with less."""

import pytest

from lungtexture.simulation import textures
from lungtexture.training.nodules import fit_outliner
from lungtexture.training.patterns import paper, recipe
from lungtexture.training.patterns.augment import CHEST_PIXELS


@pytest.fixture(autouse=True)
def quick_training(monkeypatch):
    """Small batches, painted with the one tile of each texture that the phantom has made already."""
    tile = textures.tile
    monkeypatch.setattr(textures, "tile", lambda texture, variant: tile(texture, 0))
    monkeypatch.setitem(recipe.BATCHES, "cpu", {CHEST_PIXELS: 1, 96: 6})
    monkeypatch.setitem(paper.BATCH, "cpu", 2)
    monkeypatch.setitem(fit_outliner._BATCH, "cpu", 2)
