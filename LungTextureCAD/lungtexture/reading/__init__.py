"""All that is known about one scan: the one input of every export. Nothing here needs torch."""

from lungtexture.reading.notes import ReaderNotes
from lungtexture.reading.points import MarkedPoint
from lungtexture.reading.reading import Reading

__all__ = ["MarkedPoint", "ReaderNotes", "Reading"]
