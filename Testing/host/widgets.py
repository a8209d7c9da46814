"""The CTK and qMRML widgets that the module uses, the .ui loader that knows them, and dialogs that never block."""

from xml.etree import ElementTree

import qt

from host.signals import Emitter

HEADER_HEIGHT = 24
NO_LIMIT = 16777215


class ctkCollapsibleButton(Emitter, qt.QWidget):
    text = ""

    def __init__(self, parent=None):
        qt.QWidget.__init__(self, parent)
        self._add_signals()
        self._collapsed = False
        self.setContentsMargins(0, HEADER_HEIGHT, 0, 0)

    @property
    def collapsed(self):
        return self._collapsed

    @collapsed.setter
    def collapsed(self, collapsed):
        self._collapsed = collapsed
        self.minimumHeight = HEADER_HEIGHT if collapsed else 0
        self.maximumHeight = HEADER_HEIGHT if collapsed else NO_LIMIT

    def paintEvent(self, event):
        header = qt.QRect(0, 0, self.width - 1, HEADER_HEIGHT - 1)
        painter = qt.QPainter(self)
        painter.fillRect(header, self.palette.color(qt.QPalette.Midlight))
        title = (" \u25b8 " if self._collapsed else " \u25be ") + self.text
        painter.drawText(header, qt.Qt.AlignVCenter | qt.Qt.TextShowMnemonic, title)
        painter.end()


class qMRMLWidget(Emitter, qt.QWidget):
    def __init__(self, parent=None):
        qt.QWidget.__init__(self, parent)
        self._add_signals()


class qMRMLNodeComboBox(Emitter, qt.QWidget):
    """Like the original, it picks the first node by itself unless `noneEnabled`, and is disabled without a scene."""

    _SIGNALS = ("currentNodeChanged(vtkMRMLNode*)",)
    nodeTypes = hideChildNodeTypes = ()
    showChildNodeTypes = addEnabled = removeEnabled = selectNodeUponCreation = True
    showHidden = noneEnabled = editEnabled = renameEnabled = False
    noneDisplay = "None"

    def __init__(self, parent=None):
        qt.QWidget.__init__(self, parent)
        self._add_signals()
        self._scene = self._current = None
        self._nodes = []
        self._box = qt.QComboBox()
        self._box.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
        layout = qt.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)
        self.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Fixed)
        self.enabled = False

    def setMRMLScene(self, scene):
        if scene is self._scene:
            return
        self._scene = scene
        self.enabled = True
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            scene.AddObserver(event, self._refresh, 10.0)
        self._refresh()

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        node = node if node in self._nodes else None
        changed, self._current = node is not self._current, node
        self._box.clear()
        self._box.addItem(node.GetName() if node else self.noneDisplay)
        if changed:
            self.currentNodeChanged(node)

    def _lists(self, node):
        if node.GetHideFromEditors() and not self.showHidden:
            return False
        if not self.showChildNodeTypes:
            return node.GetClassName() in self.nodeTypes
        return any(map(node.IsA, self.nodeTypes)) and not any(map(node.IsA, self.hideChildNodeTypes))

    def _refresh(self, *_):
        self._nodes = [node for node in self._scene.GetNodes() if self._lists(node)]
        kept = self._current in self._nodes or self.noneEnabled
        self.setCurrentNode(self._current if kept else next(iter(self._nodes), None))


CUSTOM_WIDGETS = {cls.__name__: cls for cls in (ctkCollapsibleButton, qMRMLWidget, qMRMLNodeComboBox)}
_PlainLoader = qt.QUiLoader


class QUiLoader(_PlainLoader):
    """Does the work of Slicer's Designer plugins."""

    def createWidget(self, className, parent, name):
        if className not in CUSTOM_WIDGETS:
            return self._plain.createWidget(className, parent, name)
        widget = CUSTOM_WIDGETS[className](parent)
        widget.objectName = name
        self._custom.append(widget)
        return widget

    def load(self, file):
        self._plain, self._custom = _PlainLoader(), []
        form = ElementTree.parse(file.fileName()).getroot()
        unknown = {name.text for name in form.iterfind("customwidgets/*/class")} - CUSTOM_WIDGETS.keys()
        if unknown:
            raise NotImplementedError(f"The test host lacks {unknown}")
        root = _PlainLoader.load(self, file)
        for widget in self._custom:
            _apply_dynamic_properties(widget)
        return root


def _apply_dynamic_properties(widget):
    for name in [name.data().decode() for name in widget.dynamicPropertyNames()]:
        if not name.startswith("_"):
            value = widget.property(name)
            widget.setProperty(name, None)
            setattr(widget, name, value)


class Dialogs:
    """What the dialogs showed, and what the user will answer: True or False to a question, a path to a file dialog."""

    messages = []  # noqa: RUF012
    answers = []  # noqa: RUF012

    @classmethod
    def answer(cls, question):
        if not cls.answers:
            raise AssertionError(f"Unexpected question: {question}")
        return cls.answers.pop(0)


class ctkMessageBox(qt.QMessageBox):
    def exec_(self):
        Dialogs.messages.append(self.text)
        for yes, no in ((qt.QMessageBox.Ok, qt.QMessageBox.Cancel), (qt.QMessageBox.Yes, qt.QMessageBox.No)):
            if self.standardButtons & no:
                return yes if Dialogs.answer(self.text) else no
        return qt.QMessageBox.Ok


class QFileDialog:
    """The static calls; in PythonQt each returns the path alone, without the chosen filter."""

    @staticmethod
    def getOpenFileName(parent=None, caption="", directory="", filters="", /):
        return str(Dialogs.answer(caption))

    getSaveFileName = getOpenFileName

    @staticmethod
    def getOpenFileNames(parent=None, caption="", directory="", filters="", /):
        return tuple(map(str, Dialogs.answer(caption)))

    @staticmethod
    def getExistingDirectory(parent=None, caption="", directory="", /):
        return str(Dialogs.answer(caption))


class QInputDialog:
    @staticmethod
    def getItem(parent, title, label, items, current=0, editable=True, accepted=None, /):
        """Answered with an index, or None for Cancel. As in PythonQt, only a `BoolResult` tells a Cancel."""
        index = Dialogs.answer(label)
        if accepted is not None:
            accepted._value = index is not None
        return items[current if index is None else index]


class QDesktopServices:
    @staticmethod
    def openUrl(url, /):
        """Shown as a message, in place of a browser."""
        Dialogs.messages.append(url.toLocalFile())
        return True


class BoolResult:
    """PythonQt's stand-in for a `bool*` argument."""

    _value = False

    def __bool__(self):
        return self._value
