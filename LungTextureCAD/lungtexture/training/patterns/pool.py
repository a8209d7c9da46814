"""Training slices held on the device: real labelled ones, and painted ones that are replaced as new ones arrive."""

import os
import queue
import threading
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch.utils.data import DataLoader

from lungtexture.models.runtime import to_tensor
from lungtexture.training.patterns import allowed as bits
from lungtexture.training.patterns.painter import Example, Painter, example
from lungtexture.training.patterns.prepare import Prepared
from lungtexture.training.patterns.slices import Slices

Batch = dict[str, torch.Tensor]
REAL_SHARE = 0.36
DISEASED_FROM_PIXELS = 100
DISEASED_EXTRA_WEIGHT = 2
TAGGED_EXTRA_WEIGHT = 30
PAINTED_SLICES = {"cpu": 1500, "cuda": 6000}
CORES_FOR_TRAINING = 2
WAITING_DELIVERIES = 4
CLOSING_POLL_SECONDS = 0.05
DELIVERY = {"cpu": 2, "cuda": 40}
"""The most new slices that one step takes in."""


class Pool:
    """Painting is slower than a GPU trains, so each painted slice is used several times, through different scanners."""

    def __init__(self, scans: Sequence[Prepared], device: str, seed: int, painters: int | None = None) -> None:
        self._device = device
        labelled = [scan for scan in scans if scan.fold is not None]
        real = [example(scan, index) for scan in labelled for index in range(len(scan.slices.hu))]
        self._real = len(real)
        self._weights = to_tensor(_real_weights(labelled), device) if real else None
        self._capacity = PAINTED_SLICES[device]
        self._painted = 0
        self._closed = False
        self._slices = self._storage(example(scans[0], 0), real)
        if painters is None:
            painters = max((os.cpu_count() or 1) - CORES_FOR_TRAINING, 0)
        loader = DataLoader(Painter(scans, seed), DELIVERY[device], num_workers=painters, pin_memory=device == "cuda")
        self._source = iter(loader)
        self._arrivals: queue.Queue[Batch | BaseException] | None = None
        if painters:
            self._arrivals = queue.Queue(WAITING_DELIVERIES)
            self._fetcher = threading.Thread(target=self._fetch, args=(self._arrivals,), daemon=True)
            self._fetcher.start()

    def _storage(self, like: Example, real: list[Example]) -> Batch:
        """The real slices, and room for the painted ones after them."""
        storage = {}
        for key, value in like.items():
            shape = (len(real) + self._capacity, *value.shape)
            storage[key] = torch.empty(shape, dtype=to_tensor(value).dtype, device=self._device)
            if real:
                storage[key][: len(real)] = to_tensor(np.stack([one[key] for one in real]), self._device)
        return storage

    def close(self) -> None:
        """Stop the painters."""
        self._closed = True
        while self._arrivals is not None and self._fetcher.is_alive():
            with suppress(queue.Empty):
                self._arrivals.get(timeout=CLOSING_POLL_SECONDS)
        del self._source

    def draw(self, count: int) -> Batch:
        """`real` marks the slices that are as they were labelled."""
        stored = min(self._painted, self._capacity)
        chosen = self._real + torch.randint(stored, (count,), device=self._device)
        if self._weights is not None:
            real = torch.multinomial(self._weights, count, replacement=True)
            chosen = torch.where(torch.rand(count, device=self._device) < REAL_SHARE, real, chosen)
        return {key: values[chosen] for key, values in self._slices.items()} | {"real": chosen < self._real}

    def _fetch(self, arrivals: queue.Queue[Batch | BaseException]) -> None:
        try:
            for batch in self._source:
                if self._closed:
                    return
                arrivals.put(batch)
        except Exception as error:
            arrivals.put(error)

    def refresh(self, least: int) -> None:
        """Take in newly painted slices, once a step. With painters, wait until there are `least` in all."""
        if self._arrivals is None:
            self._store(next(self._source))
            return
        wanted = least
        if not self._arrivals.empty():
            wanted = max(least, self._painted + 1)
        while self._painted < wanted:
            batch = self._arrivals.get()
            if isinstance(batch, BaseException):
                raise batch
            self._store(batch)

    def _store(self, batch: Batch) -> None:
        start = self._real + self._painted % self._capacity
        for key, values in batch.items():
            self._slices[key][start : start + len(values)].copy_(values, non_blocking=True)
        self._painted += len(batch["hu"])


def _real_weights(scans: Sequence[Prepared]) -> np.ndarray:
    """A data set weighs as the root of its patients. Within one, diseased and tagged slices come up more often."""
    counts = [len(scan.slices.hu) for scan in scans]
    sources = np.repeat([scan.source for scan in scans], counts)
    weights = np.concatenate([_slice_weights(scan.slices) for scan in scans])
    for source in set(sources):
        patients = {scan.patient for scan in scans if scan.source == source}
        own = sources == source
        weights[own] *= len(patients) ** 0.5 / weights[own].sum()
    return np.asarray(weights * np.repeat([scan.weight for scan in scans], counts))


def _slice_weights(slices: Slices) -> np.ndarray:
    diseased = (slices.sides > 0) & (slices.allowed & bits.NORMAL == 0)
    weights = np.ones(len(slices.hu), np.float32)
    weights[diseased.sum((1, 2)) > DISEASED_FROM_PIXELS] += DISEASED_EXTRA_WEIGHT
    weights[slices.tagged] += TAGGED_EXTRA_WEIGHT
    return weights
