"""The engine's text can be translated with Slicer's tools."""

import ast
import pickle
from pathlib import Path

import pytest

from lungtexture import i18n
from lungtexture.i18n import _, later, translated

MODULE = Path(i18n.__file__).parent
CONTEXT = "engine.test_translation"
CONSTANT = later._("a constant of this test")


@pytest.fixture
def translate():
    yield lambda texts: i18n.use(i18n.Catalogue({(CONTEXT, text): words for text, words in texts.items()}))
    i18n.use(i18n.Catalogue())


def test_a_literal_is_translated_under_slicers_context_but_not_for_programs(translate):
    translate({"{count} slices": "{count} Schichten"})
    with i18n.english():
        assert _("{count} slices") == "{count} slices"
    assert _("{count} slices") == "{count} Schichten"


def test_a_constant_stays_english_until_it_is_shown(translate):
    translate({CONSTANT: "eine Konstante", "unmarked": "unmarkiert"})
    assert later._("a constant of this test") == "a constant of this test"
    assert translated(CONSTANT) == "eine Konstante"
    assert translated("unmarked") == "unmarked"


@pytest.mark.parametrize("broken", ["{Zahl:.1f} mm", "mm", "{size:.1f mm", "{size:d} mm", "{size.real:.1f} mm"])
def test_a_translation_that_would_fail_or_lose_a_figure_is_not_used(translate, broken):
    translate({"{size:.1f} mm": broken})
    assert _("{size:.1f} mm").format(size=2.5) == "2.5 mm"


def test_a_catalogue_carries_the_translations_to_another_process():
    catalogue = pickle.loads(pickle.dumps(i18n.Catalogue.of(lambda context, text: f"{context}: {text}")))
    assert catalogue("export.wording", "not assessed") == "export.wording: not assessed"
    assert catalogue("export.wording", "unknown") == "unknown"


def test_every_mark_is_one_that_lupdate_finds():
    """It finds only literals, and none within an f-string."""

    def marks(tree):
        calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
        return [call for call in calls if getattr(call.func, "id", getattr(call.func, "attr", "")) == "_"]

    missed = []
    for path in MODULE.rglob("*.py"):
        tree = ast.parse(path.read_bytes())
        hidden = [mark for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for mark in marks(node)]
        computed = [mark for mark in marks(tree) if not isinstance(mark.args[0], ast.Constant)]
        missed += [f"{path.relative_to(MODULE)}:{mark.lineno}" for mark in hidden + computed]
    assert missed == []
