"""The real models, from the command line: proposals, lobes, and a follow-up on a saved reading."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from ct_files import strided, write_volume
from made_up_results import edit_row, rows_of

from lungtexture.cli import main
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume

SHIFT_MM = (6.0, -4.0, 30.0)


def nearest(rows, point):
    return min(rows, key=lambda row: math.dist([float(row[axis]) for axis in "lps"], point))


def test_a_proposal_is_accepted_in_the_prior_and_followed_up(phantom, engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lungtexture.commands.analyze.start_engine", lambda _: engine)
    prior = strided(phantom.scan, (2, 2, 2))
    write_volume(prior, Path("prior.nrrd"))
    write_volume(Scan(prior.voxels, prior.affine + np.outer([*SHIFT_MM, 0], [0, 0, 0, 1])), Path("ct.nrrd"))
    (solid,) = (nodule.point for nodule in phantom.nodules if nodule.texture == "solid")

    assert main(["analyze", "prior.nrrd", "--out", "old", "--guideline", "lung-rads", "--clear"]) == 0
    candidates = rows_of("old/candidates.csv")
    proposal = nearest(candidates, solid)
    assert (proposal["texture"], proposal["status"], proposal["side"]) == ("solid", "unread", "right")
    assert proposal["lobe"].startswith("R") and read_volume("old/lobes.nrrd").voxels.max() == 5
    guideline = json.loads(Path("old/summary.json").read_bytes())["guideline"]
    assert guideline["category"] == "1" and "would raise it" in guideline["unread_warning"]

    for number, row in enumerate(candidates):
        edit_row("old/candidates.csv", number, status="accepted" if row is proposal else "rejected")
    command = "analyze ct.nrrd --out new --no-search --prior prior.nrrd --prior-results old --days 200"
    assert main([*command.split(), "--guideline", "lung-rads"]) == 0
    ((change,), (carried,)) = rows_of("new/changes.csv"), rows_of("new/nodules.csv")
    assert (change["change"], change["status"], change["days"]) == ("stable", "accepted", "200")
    moved = [float(change[axis]) - float(change[f"prior_{axis}"]) for axis in "lps"]
    assert moved == pytest.approx(SHIFT_MM, abs=1.5)
    assert (carried["name"], carried["change"], carried["lobe"]) == (change["name"], "stable", proposal["lobe"])
    patterns = rows_of("new/pattern_changes.csv")
    assert {row["region"] for row in patterns} == {"whole", "right", "left", "RUL", "RML", "RLL", "LUL", "LLL"}
    assert "yes" not in {row["beyond_noise"] for row in patterns}
    assert np.count_nonzero(read_volume("new/new_disease.nrrd").voxels) == 0
