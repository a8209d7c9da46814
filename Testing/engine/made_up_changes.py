"""A follow-up without a registration or a model."""

from dataclasses import replace

import numpy as np
from made_up_lobes import box_result
from made_up_nodules import RADS
from made_up_results import FAINT, LARGE, SCAN, SMALL, ball

from lungtexture.follow_up.comparison import Comparison
from lungtexture.follow_up.match import Match, Sighting
from lungtexture.follow_up.registration import Registration
from lungtexture.reading import Reading

DAYS = 180
IN_PLACE = Registration(np.zeros((2, 2, 2, 3), np.float32), np.diag([200.0, 200, 200, 1]), np.eye(4), 1.0)
EARLIER = ball("solid", 9, (108.0, 30.0, 60.5))


def with_patterns(*parts):
    """A reading without nodules. `parts` are pairs of a box and the overlay's value there."""
    overlay = np.zeros(SCAN.voxels.shape, np.uint8)
    for box, value in parts:
        overlay[box] = value
    return Reading(SCAN, box_result(SCAN, overlay), guideline=RADS)


def compared(reading, prior, matches=(), registration=IN_PLACE):
    return replace(reading, comparison=Comparison(prior.study, registration, DAYS, tuple(matches)))


def follow_up():
    """N1 is new, N2 has grown eightfold, the prior's N2 is gone, and the right lower lobe has new fibrosis."""
    reading = replace(with_patterns((np.s_[2:9, 20:36, 3:21], 4)), nodules=[SMALL, LARGE])
    prior = replace(with_patterns(), nodules=[EARLIER, FAINT])
    matches = [
        Match(_seen(SMALL, 30), Sighting(SMALL.findings.point)),
        Match(_seen(LARGE, 3200), _seen(EARLIER, 400), noise_mm3=40),
        Match(Sighting(FAINT.findings.point), _seen(FAINT, 380)),
    ]
    return compared(reading, prior, matches)


def _seen(result, volume_mm3):
    nodule = result.findings
    return Sighting(nodule.centre, nodule.id, nodule.texture, nodule.diameter_mm, nodule.solid_diameter_mm, volume_mm3)
