"""What models are for. The engine, the command line and the panel hold one model for each task."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    """`key` is the name in manifests and of the bundled file. `argument` takes a model of one's own in `Engine`."""

    key: str
    argument: str

    @property
    def option(self) -> str:
        """On the command line."""
        return "--" + self.argument.replace("_", "-")


PATTERN_TASK = Task("patterns", "pattern_model")
NODULE_TASK = Task("nodules", "nodule_model")
SEARCH_TASK = Task("search", "search_model")
LOBE_TASK = Task("lobes", "lobe_model")
TASKS = {task.key: task for task in (PATTERN_TASK, NODULE_TASK, LOBE_TASK, SEARCH_TASK)}
