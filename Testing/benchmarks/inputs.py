"""The scans to time: the given one, the same anatomy in other forms, and any others as they are."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

from lungtexture.scan.scan import Scan

MAIN, TENFOLD = "as given", "ten times the slices"
FEW_SLICES, PHANTOM_SLICES = 30, 260
LARGE_MATRIX = 768
HRCT_STEP_MM = 10
PRIOR_DAYS = 365
PRIOR_BREATH = -0.08
PRIOR_NOISE_HU = 15


def load(source):
    """An .npz holds `voxels` and `affine`, and needs no reader library."""
    if source.endswith(".npz"):
        with np.load(source) as arrays:
            return Scan(arrays["voxels"], arrays["affine"])
    from lungtexture.scan.reading import read_scan

    return read_scan(source)


def resliced(scan, count):
    """The same stretch of the body in so many slices. Every other one is 1 HU denser, since repeats are read once."""
    step = len(scan.voxels) / count
    voxels = scan.voxels[((np.arange(count) + 0.5) * step).astype(int)]
    voxels[::2] += 1
    to_old_index = np.diag([1, 1, step, 1])
    to_old_index[2, 3] = (step - 1) / 2
    return Scan(voxels, scan.affine @ to_old_index)


def on_large_matrix(scan):
    old_side = scan.voxels.shape[2]
    planes = [ndimage.zoom(plane, LARGE_MATRIX / old_side, order=1) for plane in scan.voxels]
    step = (old_side - 1) / (LARGE_MATRIX - 1)
    return Scan(np.stack(planes), scan.affine @ np.diag([step, step, 1, 1]))


def as_prior(scan):
    """Scanned again in another breath, and padded with air, so that it takes as much memory."""
    from lungtexture.engine import Engine
    from lungtexture.simulation.breathing import Breath
    from lungtexture.simulation.rescan import Protocol, rescan

    rng = np.random.default_rng(0)
    lungs = Engine("cpu").analyze(scan).lungs
    breath = Breath.random(rng, Scan(lungs, scan.affine), PRIOR_BREATH)
    protocol = Protocol(float(scan.spacing[0]), float(scan.spacing[2]), "standard", PRIOR_NOISE_HU)
    prior = rescan(scan, lungs, breath, protocol, rng)
    missing = np.maximum(np.subtract(scan.voxels.shape, prior.voxels.shape), 0)
    voxels = np.pad(prior.voxels, [(0, 0), (0, missing[1]), (0, missing[2])], constant_values=-1000)
    return Scan(voxels, prior.affine)


def _written(scan, folder, as_arrays, **attributes):
    path = Path(tempfile.mkdtemp(dir=folder), "ct")
    if as_arrays:
        np.savez(path, voxels=scan.voxels, affine=scan.affine)
        return f"{path}.npz"
    from engine.ct_files import ct_slices, write_series

    slices = ct_slices(Scan(scan.voxels.clip(-1024), scan.affine), PatientID="", StudyDate="", **attributes)
    return str(write_series(slices, path))


def _case(scan, path, nodule=None, prior=None):
    return {"path": path, "slices": len(scan.voxels), "nodule": nodule, "prior": prior}


def prepare(source, nodule, others, folder, as_arrays, quick):
    """By name. Only the first is compared with a prior, and `quick` leaves out its other forms."""
    if source:
        scan = load(source)
    else:
        from lungtexture.simulation.phantom import make_phantom

        phantom = make_phantom()
        scan, nodule = resliced(phantom.scan, PHANTOM_SLICES), phantom.nodules[-1].point
    is_usable = source and Path(source).is_dir() and not as_arrays
    path = source if is_usable else _written(scan, folder, as_arrays)
    cases = {MAIN: _case(scan, path, nodule, _written(as_prior(scan), folder, as_arrays))}
    if not quick:
        forms = {
            f"{FEW_SLICES} slices": lambda: resliced(scan, FEW_SLICES),
            TENFOLD: lambda: resliced(scan, 10 * len(scan.voxels)),
            f"{LARGE_MATRIX} matrix": lambda: on_large_matrix(scan),
        }
        for name, make in forms.items():
            form = make()
            cases[name] = _case(form, _written(form, folder, as_arrays), nodule)
        gapped = resliced(scan, round(len(scan.voxels) * scan.spacing[2] / HRCT_STEP_MM))
        cases["HRCT with gaps"] = _case(gapped, _written(gapped, folder, as_arrays, SliceThickness=1))
    for other in others:
        cases[Path(other).name] = _case(load(other), other)
    return cases
