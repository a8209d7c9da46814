"""No import runs in a circle, wherever in a file it stands, and the engine's data flows one way."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

MODULE = Path(__file__).resolve().parents[2] / "LungTextureCAD"
LAYERS = [
    {"errors", "collector", "environment", "i18n"},
    {"files", "records"},
    {"scan", "models"},
    {"anatomy", "case_table"},
    {"patterns", "nodules"},
    {"measurement", "simulation"},
    {"follow_up"},
    {"reading"},
    {"engine", "export"},
    {"batch", "training"},
    {"commands"},
    {"cli"},
    {"__main__"},
]


def imports_in(folder):
    """Each module's imports of the others: in functions, and for type checking, too."""
    paths = {".".join(path.relative_to(folder).with_suffix("").parts): path for path in folder.rglob("*.py")}
    modules = {name.removesuffix(".__init__") for name in paths}
    graph = {}
    for name, path in paths.items():
        imported = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                for alias in node.names:
                    imported.add(f"{source}.{alias.name}" if f"{source}.{alias.name}" in modules else source)
        graph[name.removesuffix(".__init__")] = imported & modules
    return graph


def circle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_no_import_runs_in_a_circle():
    graph = imports_in(MODULE)
    assert "lungtexture.reading" in graph["lungtexture.engine"]
    assert circle_in(graph) == []


@pytest.mark.parametrize(
    "back", ["def late():\n    from kit import one", "if TYPE_CHECKING:\n    import kit.one", "from .one import name"]
)
def test_a_circle_is_found_however_it_is_hidden(tmp_path, back):
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit" / "one.py").write_text("from kit.two import name")
    (tmp_path / "kit" / "two.py").write_text(back)
    assert set(circle_in(imports_in(tmp_path))) == {"kit.one", "kit.two"}


def test_each_part_of_the_engine_imports_only_those_below_it():
    level = {f"lungtexture.{part}": number for number, parts in enumerate(LAYERS) for part in parts}

    def part_of(module):
        return ".".join(module.split(".")[:2])

    upwards = [
        (module, other)
        for module, imported in imports_in(MODULE).items()
        if module.startswith("lungtexture.")
        for other in imported - {"lungtexture"}
        if part_of(other) != part_of(module) and level[part_of(other)] >= level[part_of(module)]
    ]
    assert upwards == []
