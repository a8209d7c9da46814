"""Errors whose text is written for the user."""


class LungTextureError(Exception):
    """Something the user can act on. The message names the cause and the remedy."""


class NoLungsError(LungTextureError):
    """The scan shows no lung."""


class ImpossibleLungsError(NoLungsError):
    """What the scan shows cannot be lungs of the size and direction that its header gives."""


class WorkInTheWayError(LungTextureError):
    """Writing would replace or delete a file that somebody else made or changed."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""
