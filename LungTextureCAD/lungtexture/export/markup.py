"""The report's HTML, in the subset that Qt's rich text can also print. All text is escaped here."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

from PIL import Image

from lungtexture.export.pages import JOINT

PAGE_WIDTH = 700
"""In CSS pixels. It fits both A4 and Letter."""
SHARPNESS = 2
"""Pictures have so many pixels to a CSS pixel, for print."""
TINT, STRIPE = "#dfe8f1", "#f4f6f8"

# Qt applies screen rules to print, and takes `margin: auto` for a margin of 37 pixels. It ignores `margin-inline`.
_STYLE = """
@page { margin: 12mm; }
body { font-family: Helvetica, Arial, sans-serif; font-size: 12px; color: #1c1c1c; background: white; max-width: 700px;
       margin-inline: auto; print-color-adjust: exact; -webkit-print-color-adjust: exact; }
h1 { font-size: 20px; margin-top: 0; margin-bottom: 2px; }
p { margin-top: 0; margin-bottom: 3px; }
td, th { font-size: 12px; }
table, tr { break-inside: avoid; }
.heading { font-size: 14px; font-weight: bold; color: #1f4e79; break-after: avoid; }
.space { font-size: 5px; margin-bottom: 0; break-after: avoid; }
.small { font-size: 10px; color: #555555; }
.impression { font-size: 13px; }
"""


def document(title: str, pieces: Iterable[str]) -> str:
    """Each of `pieces` is printed on one page."""
    body = "".join(f"{JOINT}{piece}\n" for piece in pieces if piece)
    head = f'<head><meta charset="utf-8"><title>{escape(title)}</title><style>{_STYLE}</style></head>'
    return f"<!DOCTYPE html>\n<html>{head}\n<body>\n{body}{JOINT}</body></html>\n"


def headed(title: str, pieces: Sequence[str]) -> list[str]:
    """The heading joins the first piece, so that it never ends a page. Without a piece there is none."""
    first, *rest = [piece for piece in pieces if piece] or [""]
    heading = f'{space()}<p class="heading" role="heading" aria-level="2">{escape(title)}</p>'
    return [heading + first, *rest] if first else []


def space() -> str:
    """A line of its own, since Qt measures no margin at the top of a piece, and keeps none after a table."""
    return '<p class="space">&nbsp;</p>'


def paragraph(text: str, style: str = "") -> str:
    return f'<p class="{style}">{escape(text)}</p>' if text else ""


def table(rows: Iterable[str], padding: int = 0) -> str:
    return f'<table width="100%" cellspacing="0" cellpadding="{padding}">{"".join(rows)}</table>'


def side_by_side(cells: Sequence[tuple[str, int | None]]) -> str:
    """Each cell's markup with its width in pixels. The one without a width takes the rest."""
    widths = ["" if width is None else f' width="{width}"' for _content, width in cells]
    row = "".join(f'<td valign="top"{width}>{content}</td>' for (content, _), width in zip(cells, widths, strict=True))
    return table([f"<tr>{row}</tr>"], padding=1)


def swatch(colour: tuple[int, int, int]) -> str:
    return f'<span style="background-color: #{bytes(colour).hex()}">&nbsp;&nbsp;&nbsp;</span>&nbsp;'


def image(picture: Image.Image, description: str) -> str:
    content = io.BytesIO()
    picture.save(content, "png", compress_level=3)
    size = f'width="{picture.width // SHARPNESS}" height="{picture.height // SHARPNESS}"'
    source = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
    return f'<img alt="{escape(description)}" {size} src="{source}">'
