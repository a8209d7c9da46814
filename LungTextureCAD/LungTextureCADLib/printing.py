"""The report as a PDF file, through Qt's rich text."""

from pathlib import Path

import qt

from lungtexture.export.pages import paginated

REPORT_DPI = 96
MARGIN_MM = 12.0


def printReport(html: str, path: Path) -> None:
    """On the printer's default paper."""
    printer = qt.QPrinter()
    printer.setOutputFormat(qt.QPrinter.PdfFormat)
    printer.setOutputFileName(str(path))
    printer.setResolution(REPORT_DPI)
    printer.setPageMargins(qt.QMarginsF(*[MARGIN_MM] * 4), qt.QPageLayout.Millimeter)
    page = printer.pageLayout().paintRectPixels(REPORT_DPI)
    document = qt.QTextDocument()
    document.documentMargin = 0

    def heightOf(piece: str) -> float:
        document.setHtml(piece)
        document.setTextWidth(page.width())
        return float(document.size.height())

    pages = paginated(html, heightOf, page.height())
    document.setHtml(pages.html)
    document.setPageSize(qt.QSizeF(page.width() / pages.zoom, page.height() / pages.zoom))
    document.print_(printer)
