"""What a comparison made of a simulated repeat, against what was done to it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from lungtexture.export.pattern_changes import has_changed
from lungtexture.follow_up.patterns import SHARE_NOISE_POINTS
from lungtexture.nodules.course import GONE, GROWING, NEW, STABLE
from lungtexture.patterns.classes import EMPHYSEMA, TINTED
from lungtexture.reading import Reading
from lungtexture.training.follow_up.trials import Trial, Truth

_MISSED = "not listed"
_SAME_PLACE_MM = 3.0
_LANDMARKS = 300
_LIMITS_OF_AGREEMENT = 1.96


@dataclass(frozen=True)
class Outcome:
    truth: str
    called: str
    real: bool
    volume_change_percent: float | None = None


@dataclass(frozen=True)
class Score:
    """`share_change` is the pattern whose share of the lungs changed most, and by how many points.

    `alike_change` is the same with emphysema taken at today's breath.
    """

    name: str
    outcomes: Sequence[Outcome]
    error_mm: float
    agreement: float
    lung_change_percent: float
    share_change: tuple[str, float]
    new_disease_percent: float
    share_change_called: bool
    alike_change: tuple[str, float]

    @property
    def line(self) -> str:
        wrong = [f"{each.truth} as {each.called}" for each in self.outcomes if each.called != each.truth]
        return (
            f"{self.name}: lungs {self.lung_change_percent:+.0f} %, {self.share_change[0]} {self.share_change[1]:+.2f} "
            f"points, at today's breath {self.alike_change[0]} {self.alike_change[1]:+.2f}, "
            f"{self.new_disease_percent:.2f} % mapped as new, error {self.error_mm:.2f} mm, "
            f"{len(self.outcomes)} nodules; wrong: {', '.join(wrong) or 'none'}"
        )


def score_of(name: str, trial: Trial, compared: Reading) -> Score:
    assert compared.comparison is not None and compared.new_disease is not None
    registration = compared.comparison.registration
    lungs = compared.study.mapped.lungs
    voxels = np.random.default_rng(0).choice(np.flatnonzero(lungs), _LANDMARKS)
    points = compared.scan.to_world(np.transpose(np.unravel_index(voxels, lungs.shape)[::-1]))
    errors = np.linalg.norm(registration.to_prior(points) - trial.breath.to_first(points), axis=1)
    return Score(
        name=name,
        outcomes=[_outcome(truth, compared) for truth in trial.truths],
        error_mm=float(errors.mean()),
        agreement=registration.agreement,
        lung_change_percent=compared.region_changes[0].lung_change_percent,
        share_change=largest_change(compared),
        new_disease_percent=100 * np.count_nonzero(compared.new_disease) / np.count_nonzero(lungs),
        share_change_called=has_changed(compared.region_changes[0]),
        alike_change=largest_change(compared, alike=True),
    )


def largest_change(compared: Reading, alike: bool = False) -> tuple[str, float]:
    whole = compared.region_changes[0]
    changes = {pattern.key: whole.change_points(pattern) or 0.0 for pattern in TINTED}
    if alike and whole.alike_points is not None:
        changes[EMPHYSEMA.key] = whole.alike_points
    return max(changes.items(), key=lambda change: abs(change[1]))


def summary(scores: Sequence[Score]) -> Iterator[str]:
    outcomes = [outcome for score in scores for outcome in score.outcomes]
    unchanged = [each for each in outcomes if each.truth == STABLE]
    groups = {
        "unchanged": unchanged,
        "  real": [each for each in unchanged if each.real],
        "  painted": [each for each in unchanged if not each.real],
        "grown, added or removed": [each for each in outcomes if each.truth != STABLE],
        "  grown by 2 to 4 mm": [each for each in outcomes if each.truth == GROWING],
        "  added": [each for each in outcomes if each.truth == NEW],
        "  removed": [each for each in outcomes if each.truth == GONE],
    }
    yield f"Simulated repeat scans: {len(scores)}. Nodules called rightly, with the 95 % interval:"
    yield from (f"  {title}: {_called(group)}" for title, group in groups.items() if group)
    yield f"Largest change in a pattern's share: {_spread([score.share_change[1] for score in scores])}"
    yield f"  with emphysema at today's breath: {_spread([score.alike_change[1] for score in scores])}"
    yield f"  called a change in {sum(score.share_change_called for score in scores)}"
    errors, agreements = [score.error_mm for score in scores], [score.agreement for score in scores]
    yield f"Registration: mean error {np.mean(errors):.2f} mm, in the worst pair {max(errors):.2f}"
    yield f"Agreement of a CT with its repeat: {min(agreements):.2f} to {max(agreements):.2f}"


def _spread(changes: Sequence[float]) -> str:
    points = np.abs(changes)
    within = f"within {SHARE_NOISE_POINTS} in {np.count_nonzero(points <= SHARE_NOISE_POINTS)} of {len(points)}"
    return f"median {np.median(points):.2f} points, at most {points.max():.2f}; {within}"


def _outcome(truth: Truth, compared: Reading) -> Outcome:
    """The row whose place in the prior is the nodule's."""
    real = truth.painted is None
    rows = [(float(np.linalg.norm(truth.point - row.prior_point)), row) for row in compared.nodule_changes]
    near = [(distance, row) for distance, row in rows if distance <= _SAME_PLACE_MM + truth.diameter_mm / 2]
    if not near:
        return Outcome(truth.change, _MISSED, real)
    row = min(near, key=lambda pair: pair[0])[1]
    return Outcome(truth.change, row.change, real, row.volume_change_percent)


def _called(outcomes: Sequence[Outcome]) -> str:
    wrong = Counter(each.called for each in outcomes if each.called != each.truth)
    right = len(outcomes) - wrong.total()
    low, high = binomtest(right, len(outcomes)).proportion_ci(method="wilson")
    text = f"{right} of {len(outcomes)}, {100 * right / len(outcomes):.1f} % ({100 * low:.1f} to {100 * high:.1f})"
    text += "".join(f"; {count} {called}" for called, count in wrong.most_common())
    changes = [each.volume_change_percent for each in outcomes if each.volume_change_percent is not None]
    if outcomes[0].truth == STABLE and len(changes) > 1:
        mean, reach = np.mean(changes), _LIMITS_OF_AGREEMENT * np.std(changes, ddof=1)
        text += f"; 95 % limits of the volume {mean - reach:+.1f} to {mean + reach:+.1f} %"
    return text
