import pytest
import torch

from lungtexture.patterns.dense_lung import settle_dense_lung
from lungtexture.patterns.segmenter import LUNG, Logits
from lungtexture.scan.grids import Axis

SURE, STEP_MM = 9.0, 2.5


def settled(doubt, level=-1.0, called_lung=True):
    """The lung in a box of doubt (slices, rows, columns), near a block of sure lung, on 2 mm pixels."""
    values = torch.full((40, 1, 64, 64), -SURE, dtype=torch.float16)
    values[10:36, LUNG, 4:36, 4:36] = SURE
    region = values[:, LUNG][doubt]
    region[:] = level
    if called_lung:
        region[::3] = 1
    settle_dense_lung(Logits(values, (Axis(0, 2.0, 64),) * 2, ()), STEP_MM)
    return (region > 0).float().mean()


def test_a_mass_in_doubt_becomes_lung_without_stripes():
    assert settled((slice(14, 26), slice(10, 28), slice(10, 28))) == 1


@pytest.mark.parametrize(
    "doubt",
    [
        pytest.param((slice(7, 10), slice(8, 32), slice(8, 32)), id="the top of the liver"),
        pytest.param((slice(12, 30), slice(40, 60), slice(8, 32)), id="the spine"),
        pytest.param((slice(12, 30), slice(14, 20), slice(8, 32)), id="a hilar vessel"),
    ],
)
def test_doubt_that_is_flat_narrow_or_under_no_lung_stays(doubt):
    assert settled(doubt) == pytest.approx(1 / 3)


def test_what_the_network_never_calls_lung_stays_out():
    assert settled((slice(14, 26), slice(10, 28), slice(10, 28)), called_lung=False) == 0
