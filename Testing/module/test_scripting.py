"""The self-tests, and the examples of the manual's scripting page."""

import re
import sys
import tempfile
from pathlib import Path

import pytest
import slicer

from engine.ct_files import strided, write_volume
from LungTextureCADLib import selftests
from LungTextureCADLib.logic import Logic

PAGE = (Path(__file__).parents[2] / "docs" / "scripting.md").read_text(encoding="utf-8")
*CONSOLE, BATCH = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def test_the_self_tests_pass(whole, host, phantom, monkeypatch):
    monkeypatch.setattr(selftests, "make_phantom", lambda: phantom)
    slicer.selfTests["LungTextureCAD"](msec=1)
    assert not host.messages


def test_the_console_examples_run_without_a_window(whole, host, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    names = {"slicer": slicer}
    with host.no_main_window():
        exec("\n".join(CONSOLE), names)
        host.wait_until(lambda: names["job"].done)
    assert not names["job"].result().edited
    assert "N1 solid" in capsys.readouterr().out
    assert {path.name for path in names["out"].glob("[!.]*")} == {"phantom", "report.pdf", "cases"}


def test_the_batch_script_reports_a_failure_in_its_exit_status(host, phantom, monkeypatch, tmp_path):
    scans, statuses = tmp_path / "scans", []
    scans.mkdir()
    write_volume(strided(phantom.scan, (4, 1, 1)), scans / "good.nrrd")
    (scans / "bad.nrrd").write_text("not a volume")
    monkeypatch.setattr(sys, "argv", ["cohort.py", str(scans), str(tmp_path / "results")])
    monkeypatch.setattr(slicer.util, "exit", statuses.append)
    with host.no_main_window():
        exec(BATCH, {})
    assert statuses == [1] and len(list(tmp_path.glob("results/*/report.html"))) == 1


@pytest.mark.parametrize(
    "name", [name for name in dir(Logic) if name[0] != "_" and name not in ("runner", "workspace")]
)
def test_every_call_is_on_the_page(name):
    assert f"`{name}`" in PAGE
