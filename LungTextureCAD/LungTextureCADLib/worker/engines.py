"""The worker's engine, which is made when a service first needs it."""

import importlib
from typing import TYPE_CHECKING

from lungtexture.collector import collector_paused
from lungtexture.models.tasks import TASKS
from LungTextureCADLib.worker.protocol import EngineSettings, TorchMissing

if TYPE_CHECKING:
    from lungtexture.engine import Engine


class Engines:
    """The engine for the latest settings."""

    def __init__(self) -> None:
        self._settings: EngineSettings | None = None
        self._engine: Engine | None = None

    @property
    def device(self) -> str:
        return self._engine.device.text if self._engine else ""

    def get(self, settings: EngineSettings) -> "Engine":
        if self._engine is None or settings != self._settings:
            with collector_paused():
                _requireTorch()
                from lungtexture.engine import Engine

            models = {TASKS[task].argument: path for task, path in settings.models.items()}
            self._engine = Engine(settings.device, **models)
            self._settings = settings
        return self._engine


def _requireTorch() -> None:
    try:
        importlib.import_module("torch")
    except (ImportError, OSError) as error:
        raise TorchMissing(str(error)) from error
