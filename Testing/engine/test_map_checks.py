"""Which maps `--corrected` takes, on the phantom's true lungs."""

import numpy as np
import pytest
from ct_files import strided
from scipy import ndimage

from lungtexture.errors import LungTextureError
from lungtexture.measurement.map_checks import check_honeycombing_map, check_pattern_map


@pytest.fixture(scope="module")
def maps(phantom):
    return strided(phantom.scan, (8, 1, 1)), phantom.lungs[::8], phantom.patterns[::8]


def with_added_consolidation(lungs, patterns):
    edited = patterns.copy()
    edited[3:7, 150:230, 40:130] = 6
    return edited


EDITS = {
    "none": lambda lungs, patterns: patterns,
    "a lung erased": lambda lungs, patterns: patterns * (lungs == 1),
    "all normal": lambda lungs, patterns: np.minimum(patterns, 1),
    "only the disease": lambda lungs, patterns: patterns * (patterns > 1),
    "the disease erased": lambda lungs, patterns: patterns * (patterns == 1),
    "lung added": with_added_consolidation,
}
MISTAKES = {
    "lungs.nrrd": (lambda lungs, patterns: lungs, "right and left lung"),
    "a mask": (lambda lungs, patterns: np.uint8(patterns == 4), "leaves out most"),
    "another patient": (lambda lungs, patterns: ndimage.shift(patterns, (1, 8, 5), order=0), "another scan's"),
    "smaller lungs": (
        lambda lungs, patterns: patterns * ndimage.minimum_filter(lungs > 0, (1, 9, 9)),
        "another scan's",
    ),
    "beside the scan": (lambda lungs, patterns: 0 * patterns, "another scan's"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_map_is_taken(maps, edit):
    scan, lungs, patterns = maps
    assert check_pattern_map(scan, lungs, EDITS[edit](lungs, patterns), "map") is None


@pytest.mark.parametrize("mistake", MISTAKES)
def test_another_map_is_refused(maps, mistake):
    scan, lungs, patterns = maps
    make, cause = MISTAKES[mistake]
    with pytest.raises(LungTextureError, match=cause):
        check_pattern_map(scan, lungs, make(lungs, patterns), "map")


def test_honeycombing_must_lie_in_the_lungs(maps):
    scan, lungs, patterns = maps
    check_honeycombing_map(scan, lungs, patterns == 4, "map")
    with pytest.raises(LungTextureError, match="another scan's"):
        check_honeycombing_map(scan, lungs, np.roll(patterns == 4, 25, axis=1), "map")
