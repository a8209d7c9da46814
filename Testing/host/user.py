"""What a user does to the running host, and sees of it."""

import contextlib
import io
import time

import numpy as np
import qt
import slicer
from PIL import Image

from host import MODULE_FILE, extensions
from host.views import VIEW_SIZE
from host.widgets import Dialogs

MODULE = MODULE_FILE.stem


class User:
    """Opens the module. Views are "Red", "Green" and "Yellow"; points are RAS millimetres."""

    messages, answers, installs = Dialogs.messages, Dialogs.answers, extensions.requests

    def __init__(self):
        slicer.util.selectModule(MODULE)
        self.settle()

    @property
    def widget(self):
        return slicer.util.getModuleWidget(MODULE)

    def settle(self):
        """Let pending events, layouts and deletions happen."""
        for _ in range(6):
            slicer.app.processEvents()
        qt.QCoreApplication.sendPostedEvents(None, qt.QEvent.DeferredDelete)

    def wait_until(self, condition, seconds=300):
        """Run the event loop until the condition holds."""
        deadline = time.monotonic() + seconds
        pulse = qt.QTimer()
        pulse.start(5)
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"Still waiting after {seconds} s. Messages shown: {self.messages}")
            slicer.app.processEvents(qt.QEventLoop.WaitForMoreEvents)
        pulse.stop()

    def press(self, button):
        self.turn_to(button)
        assert button.enabled and button.visible, f"{button.objectName} cannot be pressed"
        button.click()
        self.settle()

    def turn_to(self, widget):
        """Open the tab that holds a widget."""
        tasks = self.widget.panel.tasks
        for task, page in tasks.pages.items():
            if page.isAncestorOf(widget):
                tasks.open(task)
                self.settle()

    def shortcut(self, keys):
        """Type the keys of exactly one live shortcut."""
        wanted = qt.QKeySequence(keys).toString()
        found = slicer.util.mainWindow().findChildren(qt.QShortcut)
        (shortcut,) = [item for item in found if item.enabled and item.key.toString() == wanted]
        shortcut.activated()
        self.settle()

    def reload(self):
        slicer.util.reloadScriptedModule(MODULE)
        self.settle()

    @contextlib.contextmanager
    def no_main_window(self):
        """As under `Slicer --no-main-window`: no window and no layout manager."""
        slicer.app._has_window = False
        try:
            yield
        finally:
            slicer.app._has_window = True

    def look_at(self, view, ras):
        """Scroll a view to a point, and return where the point is drawn, from the bottom left."""
        node = _slice_widget(view).mrmlSliceNode()
        node.JumpSliceByOffsetting(*ras)
        self.settle()
        x, y, *_ = np.linalg.solve(slicer.util.arrayFromVTKMatrix(node.GetXYToRAS()), [*ras, 1])
        assert 0 <= x < VIEW_SIZE and 0 <= y < VIEW_SIZE, f"{ras} is out of sight in the {view} view"
        return round(x), round(y)

    def click(self, view, ras):
        self.drag(view, ras, ras)

    def hover(self, view, ras):
        """Move the mouse to a point, and return the view's interactor."""
        xy = self.look_at(view, ras)
        self.pixels(view)
        interactor = _slice_widget(view).interactorStyle().GetInteractor()
        interactor.SetEventPosition(*xy)
        interactor.MouseMoveEvent()
        return interactor

    def drag(self, view, start, end):
        end_xy = self.look_at(view, end)
        interactor = self.hover(view, start)
        start_xy = interactor.GetEventPosition()
        interactor.LeftButtonPressEvent()
        if end_xy != start_xy:
            for xy in np.linspace(start_xy, end_xy, 5).round().astype(int).tolist():
                interactor.SetEventPosition(*xy)
                interactor.MouseMoveEvent()
        interactor.LeftButtonReleaseEvent()
        self.settle()

    def pixels(self, view):
        """The view as it stands on screen: rows from the top, RGB."""
        return _slice_widget(view).sliceView()._pixels()

    def pixel(self, view, ras):
        x, y = self.look_at(view, ras)
        return self.pixels(view)[VIEW_SIZE - 1 - y, x].astype(int)

    def view_texts(self, view):
        renderers = _slice_widget(view).sliceView().renderWindow().GetRenderers()
        actors = [actor for renderer in renderers for actor in renderer.GetViewProps() if actor.IsA("vtkTextActor")]
        return [actor.GetInput() for actor in actors if actor.GetVisibility() and actor.GetInput()]

    def picture(self, *widgets):
        """The panel at each tab that holds a widget, and beside that the axial view above the other two."""
        pages = []
        for widget in widgets:
            self.turn_to(widget)
            pages.append(np.array(grab(slicer.util.mainWindow())))
        panel = Image.fromarray(np.hstack(pages))
        side = round(0.4 * panel.height)
        top = panel.height - side
        boxes = {"Red": (0, 0, 2 * side, top), "Green": (0, top, side, side), "Yellow": (side, top, side, side)}
        picture = Image.new("RGB", (panel.width + 2 * side, panel.height))
        picture.paste(panel)
        for view, (x, y, *size) in boxes.items():
            picture.paste(Image.fromarray(_slice_widget(view)._pixels_at(*size)), (panel.width + x, y))
        return picture


def _slice_widget(view):
    return slicer.app.layoutManager().sliceWidget(view)


def grab(widget):
    buffer = qt.QBuffer()
    widget.grab().save(buffer, "PNG")
    return Image.open(io.BytesIO(buffer.data().data()))
