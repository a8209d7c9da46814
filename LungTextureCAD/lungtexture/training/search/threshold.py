"""The score from which a place is proposed, set on nodules that no weight was trained on."""

import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from scipy import special

from lungtexture.nodules.search.passes import Network, find_candidates, judged
from lungtexture.nodules.search.settings import SearchSettings
from lungtexture.nodules.search.volumes import Pyramid
from lungtexture.training.fitting import in_16_bits
from lungtexture.training.nodules.cases import NoduleCase
from lungtexture.training.search.hosts import Host
from lungtexture.training.search.planting import plant, queues_for

log = logging.getLogger(__name__)
WANTED_SENSITIVITY = 0.94
_LIMITS = (0.2, 0.9)
_AT_ONCE, _PASTINGS = 20, 3


def fitted_threshold(
    network: Network, hosts: Sequence[Host], cases: Sequence[NoduleCase], settings: SearchSettings, rng: Generator
) -> float:
    """What WANTED_SENSITIVITY of the sure nodules reach when they are pasted into the training scans."""
    healthy = [host for host in hosts if not host.diseased]
    queues = queues_for([host.slice_mm for host in healthy], [*cases] * _PASTINGS, rng)
    scores = []
    for host, waiting in zip(healthy, queues, strict=True):
        while waiting:
            scores += _scores(network, host, waiting, settings, rng)
    if not scores:
        return settings.threshold
    log.info("The lowest scores of %d pasted tuning nodules: %s", len(scores), np.sort(scores)[:20].round(2))
    return round(float(np.clip(np.quantile(scores, 1 - WANTED_SENSITIVITY), *_LIMITS)), 2)


def _scores(
    network: Network, host: Host, waiting: deque[NoduleCase], settings: SearchSettings, rng: Generator
) -> list[float]:
    own = replace(host.pyramid.own, values=host.pyramid.own.values.copy())
    planted = plant(own, host, waiting, _AT_ONCE, rng)
    pyramid = Pyramid.of(own, settings)
    scores = []
    with torch.no_grad(), in_16_bits("cpu"):
        candidates = find_candidates(pyramid, host.lungs, network, settings)
        for nodule in planted:
            hits = [one for one in candidates if np.linalg.norm(one.place - nodule.place) <= nodule.diameter_mm / 2]
            logits = [one.logit for one in judged(hits, pyramid, network, settings)]
            scores.append(float(special.expit(max(logits, default=-np.inf))))
    return scores
