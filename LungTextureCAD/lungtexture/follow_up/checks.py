"""Whether two scans may be compared, and how much time lies between them."""

from collections.abc import Collection

from lungtexture.errors import LungTextureError
from lungtexture.follow_up.registration import Registration
from lungtexture.i18n import _, later, translated
from lungtexture.scan.scan import Identifiers, Scan

LEAST_AGREEMENT = 0.4
"""Between the agreement of one patient's scans and that of two patients', as docs/follow-up.md lists them."""
LONGEST_DAYS = 36_525

OTHER_PATIENT, OTHER_LUNGS, PRIOR_IS_LATER = "other-patient", "other-lungs", "prior-is-later"
DOUBTS = {
    OTHER_PATIENT: later._("The two scans have different patient IDs."),
    OTHER_LUNGS: later._("The lungs of the two scans do not match, so they may be another patient's."),
    PRIOR_IS_LATER: later._("The prior is the later scan of the two, so every change reads backwards."),
}


class DaysNeededError(LungTextureError):
    """The scans do not tell the time between them."""


class WordNeededError(LungTextureError):
    """The scans are compared only on the reader's word. `doubts` are keys of DOUBTS."""

    def __init__(self, message: str, doubts: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.doubts = doubts


def days_between(current: Scan, prior: Scan, days: int | None = None) -> int:
    """By the scans' dates, and negative if the prior is the later one.

    `days` stands in where a date is lacking. It also does where both are the same, as in many de-identified studies.
    """
    if days is not None and not 0 <= days <= LONGEST_DAYS:
        message = _("The days since the prior scan must be from 0 to {most}.")
        raise LungTextureError(message.format(most=LONGEST_DAYS))
    if current.date and prior.date:
        return (current.date - prior.date).days or days or 0
    if days is None:
        raise DaysNeededError(_("Not both scans have a date. Give the number of days between them."))
    return days


def doubts_about(current: Scan, prior: Scan, registration: Registration | None = None) -> tuple[str, ...]:
    """Keys of DOUBTS. Without a registration, those that the headers raise."""
    patients = {_identifiers(scan).patient_id.strip() for scan in (current, prior)} - {""}
    raised = {
        OTHER_PATIENT: len(patients) > 1,
        OTHER_LUNGS: registration is not None and registration.agreement < LEAST_AGREEMENT,
        PRIOR_IS_LATER: bool(current.date and prior.date and prior.date > current.date),
    }
    return tuple(doubt for doubt, applies in raised.items() if applies)


def check_comparable(current: Scan, prior: Scan, registration: Registration | None = None) -> None:
    """Raises `WordNeededError` where there is a doubt. Skip it once the reader has given the word."""
    if doubts := doubts_about(current, prior, registration):
        advice = _("Choose another prior, or confirm that these scans are to be compared.")
        raise WordNeededError(" ".join([*doubt_sentences(doubts), advice]), doubts)


def doubt_sentences(doubts: Collection[str]) -> list[str]:
    return [translated(DOUBTS[doubt]) for doubt in doubts]


def _identifiers(scan: Scan) -> Identifiers:
    return scan.origin.identifiers or Identifiers()
