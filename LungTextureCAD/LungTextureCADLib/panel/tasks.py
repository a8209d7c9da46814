"""The panel's tabs: a page for each task, of which only the open one takes room."""

from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

FORMS = Path(__file__).parents[2] / "Resources" / "UI"
PATTERNS, NODULES, COMPARE, REPORT, MORE = TASKS = ("Patterns", "Nodules", "Compare", "Report", "More")
"""The pages in the order of their tabs, by the names of their .ui files."""


class Tasks:
    """Adds the pages' widgets to `ui`. A QTabWidget would be as high as its highest page."""

    def __init__(self, ui: Any) -> None:
        self._titles = dict(
            zip(TASKS, (_("Patterns"), _("Nodules"), _("Compare"), _("Report"), _("More")), strict=True)
        )
        self.bar = qt.QTabBar()
        self.bar.focusPolicy = qt.Qt.TabFocus
        self.pages = {task: slicer.util.loadUI(str(FORMS / f"{task}.ui")) for task in TASKS}
        layout = ui.taskFrame.layout()
        layout.addWidget(self.bar)
        for task, page in self.pages.items():
            vars(ui).update(vars(slicer.util.childWidgetVariables(page)))
            layout.addWidget(page)
            self.bar.addTab(self._titles[task])
        self.bar.connect("currentChanged(int)", self._showPage)
        self._showPage()

    @property
    def current(self) -> str:
        return TASKS[int(self.bar.currentIndex)]

    def open(self, task: str) -> None:
        self.bar.currentIndex = TASKS.index(task)

    def setWaiting(self, task: str, count: int) -> None:
        """Say on a tab how many things await the reader there."""
        title = self._titles[task]
        self.bar.setTabText(TASKS.index(task), f"{title} ({count})" if count else title)

    def _showPage(self) -> None:
        for task, page in self.pages.items():
            if task != self.current:
                page.hide()
        self.pages[self.current].show()
