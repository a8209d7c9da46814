"""Calibration on the scan's own air, and keeping the lungs inside the body."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from ct_files import strided

from lungtexture.anatomy.air import room_air_hu
from lungtexture.anatomy.body import outside_body
from lungtexture.errors import NoLungsError
from lungtexture.patterns.lung_pieces import remove_strays
from lungtexture.patterns.segmenter import LUNG, Logits
from lungtexture.scan.grids import grid_of, regrid
from lungtexture.scan.scan import Scan

ROWS, COLUMNS = np.ogrid[:256, :256]
BODY = np.hypot((ROWS - 150) / 70, (COLUMNS - 128) / 100) < 1
LUNGS = np.hypot((ROWS - 150) / 45, (np.abs(COLUMNS - 128) - 45) / 30) < 1
UNDER_A_COUCH = (ROWS > 40) & (ROWS < 72) & (np.abs(COLUMNS - 128) < 70)


def chest(air_hu=-1000, noise_hu=10, seed=0, floor_hu=-1024):
    """Three slices of 1.5 mm pixels in a round field, with a couch shell in front as for a prone patient."""
    plane = np.where(LUNGS, -860, np.where(BODY, 40, air_hu)).astype(float)
    plane[38:40, 50:206] = 200
    voxels = (plane + np.random.default_rng(seed).normal(0, noise_hu, (3, 256, 256))).clip(floor_hu)
    voxels[:, np.hypot(ROWS - 127.5, COLUMNS - 127.5) > 128] = -1024
    return Scan(np.rint(voxels).astype(np.int16), np.diag([1.5, 1.5, 20, 1]))


@pytest.mark.parametrize("seed", range(12))
def test_air_is_measured_even_where_most_of_it_is_clipped(seed):
    rng = np.random.default_rng(seed)
    air_hu, noise_hu = rng.uniform(-1032, -965), rng.uniform(12, 70)
    assert room_air_hu(chest(air_hu, noise_hu, seed)) == pytest.approx(air_hu, abs=4)


def test_air_is_not_guessed_from_padding_or_a_tight_field():
    scan = chest()
    assert room_air_hu(replace(scan, voxels=np.where(BODY, scan.voxels, -1024))) is None
    assert room_air_hu(replace(scan, voxels=scan.voxels[:, 90:210, 45:210])) is None
    assert room_air_hu(replace(scan, voxels=scan.voxels[:, :3, :3])) is None


def test_the_body_holds_the_lungs_even_where_the_field_cuts_one_open():
    hu = chest().voxels
    assert outside_body(hu, 1.5)[:, UNDER_A_COUCH].all()
    assert not outside_body(hu, 1.5)[:, LUNGS].any()
    assert not outside_body(hu[:, :, 75:], 1.5)[:, LUNGS[:, 75:]].any()


def lungs_left_of(scan, claimed):
    grid = regrid(grid_of(scan), 3.0)
    values = torch.tensor(np.where(claimed[::2, ::2], 5.0, -5.0)).repeat(3, 8, 1, 1)
    remove_strays(scan, Logits(values, grid, (slice(0, 3), slice(0, 256), slice(0, 256))))
    return values[0, LUNG].numpy() > 0


def test_room_air_that_the_network_takes_for_lung_is_dropped():
    assert np.array_equal(lungs_left_of(chest(), LUNGS | UNDER_A_COUCH), LUNGS[::2, ::2])
    with pytest.raises(NoLungsError):
        lungs_left_of(chest(), UNDER_A_COUCH)


def test_an_airless_island_is_dropped_and_an_airless_lung_is_not():
    scan = chest()
    island = np.hypot(ROWS - 104, COLUMNS - 128) < 13
    assert np.array_equal(lungs_left_of(scan, LUNGS | island), LUNGS[::2, ::2])
    collapsed = replace(scan, voxels=np.where(LUNGS & (COLUMNS > 128), 40, scan.voxels))
    assert np.array_equal(lungs_left_of(collapsed, LUNGS), LUNGS[::2, ::2])


def test_a_crop_without_a_chest_wall_keeps_its_lung():
    scan = chest()
    assert lungs_left_of(replace(scan, voxels=np.full_like(scan.voxels, -860)), BODY | ~BODY).all()


@pytest.mark.parametrize("offset_hu", [-30, 30])
def test_shares_and_density_do_not_follow_the_calibration(engine, phantom, offset_hu):
    scan = strided(phantom.scan, (6, 1, 1))
    room = np.random.default_rng(0).normal(-1000, 16, (len(scan.voxels), 80, scan.voxels.shape[2]))
    voxels = np.concatenate([room.astype(np.int16), scan.voxels], axis=1)
    true, read = (engine.analyze(replace(scan, voxels=(voxels + hu).clip(-1024))).figures for hu in (0, offset_hu))
    assert read.densitometry.air_hu == pytest.approx(true.densitometry.air_hu + offset_hu, abs=4)
    assert read.densitometry.perc15_hu == pytest.approx(true.densitometry.perc15_hu, abs=7)
    assert read.regions["whole"].percent == pytest.approx(true.regions["whole"].percent, abs=1)
