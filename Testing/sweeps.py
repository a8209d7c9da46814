"""What the scripts named `*_limits.py` share: trying other values for a module's constants, one at a time."""

from collections import defaultdict
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np

RESULTS = defaultdict(lambda: defaultdict(list))


def sweep(limits, measures):
    """`limits` has the values to try for each (module, name). `measures` gives figures by name."""
    for (module, name), values in limits.items():
        for value in values:
            with patch.object(module, name, value):
                note(name, value, measures())


def sweep_together(title, limits, measures, draws=4):
    """For many limits that are dear to try. Each draw sets all of them, each to one of its two values at random.

    Every other draw is the opposite of the one before. If the draws agree, none of the limits matters in that range.
    """
    for draw in range(draws):
        sides = np.random.default_rng(draw // 2).integers(2, size=len(limits)) ^ (draw % 2)
        with ExitStack() as stack:
            for ((module, name), values), side in zip(limits.items(), sides, strict=True):
                stack.enter_context(patch.object(module, name, values[side]))
            note(title, f"draw {draw}", measures())


def note(name, value, figures):
    for measure, figure in figures.items():
        RESULTS[name, measure][value].append(figure)


def report():
    """A line for each limit and measure: the number of cases, and their mean for each value."""
    for (name, measure), by_value in sorted(RESULTS.items()):
        figures = "  ".join(f"{value}: {np.mean(found):.3f}" for value, found in by_value.items())
        print(f"{name} | {measure} ({len(next(iter(by_value.values())))}) | {figures}")
