"""The score from which a place is proposed, set on whole scans that no weight was trained on."""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from lungtexture.nodules.search.passes import Network, best_of_each, find_candidates, judged
from lungtexture.nodules.search.settings import SearchSettings
from lungtexture.training.fitting import in_16_bits
from lungtexture.training.search.froc import threshold_at
from lungtexture.training.search.hosts import Host

log = logging.getLogger(__name__)
FALSE_A_SCAN = 1.0
"""Half of the 2 that are aimed at: a few tuning scans leave out the rare lungs that give most false proposals."""
_LIMITS = (0.2, 0.9)


def fitted_threshold(network: Network, hosts: Sequence[Host], settings: SearchSettings) -> float:
    """The score above which these scans have FALSE_A_SCAN false proposals each."""
    false = [score for host in hosts for score in _false_scores(network, host, settings)]
    log.info("The highest false scores in %d tuning scans: %s", len(hosts), np.sort(false)[::-1][:20].round(2))
    return round(float(np.clip(threshold_at(FALSE_A_SCAN, false, len(hosts)), *_LIMITS)), 2)


def _false_scores(network: Network, host: Host, settings: SearchSettings) -> list[float]:
    with torch.no_grad(), in_16_bits("cpu"):
        candidates = find_candidates(host.pyramid, host.lungs, network, settings)
        candidates = best_of_each(judged(candidates, host.pyramid, network, settings))
    return [one.score for one in candidates if host.marked.clear(one.place[None], 0)[0]]
