"""The layout of the MedGIFT ILD database, on which Gao et al. trained."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from lungtexture.errors import LungTextureError
from lungtexture.patterns.classes import BY_KEY, NORMAL, PATTERNS
from lungtexture.scan.scan import Scan, ScanInfo
from lungtexture.training.patterns.cases import UNLABELLED, Labelled, PatternCase
from lungtexture.training.provenance import credit_for

FOLDS = 6
"""Holding out one fold gives the paper's split of 100 patients to 20."""
SOURCE = "medgift"
STORED_HU = (-1024, 3071)
SLICE_STEP_MM = 10
ASSUMED_THICKNESS_MM = 1


def medgift_cases(folder: Path) -> list[PatternCase]:
    """A case for each series with regions drawn. Patients are dealt into folds in a fixed random order."""
    cases = []
    for root in folder.glob("**/ILD_DB_volumeROIs"):
        series = sorted(masks.parent.relative_to(root) for masks in root.rglob("roi_mask"))
        patients = [path.parts[1] if path.parts[0] == "HRCT_pilot" else path.parts[0] for path in series]
        order = list(np.random.default_rng(0).permutation(sorted(set(patients))))
        for path, patient in zip(series, patients, strict=True):
            masks = root / path / "roi_mask"
            load = partial(_load, root / path, root.with_name("ILD_DB_lungMasks") / path / "lung_mask")
            fold = order.index(patient) % FOLDS
            name = f"{SOURCE}-{patient}"
            cases.append(PatternCase(SOURCE, "-".join(path.parts), name, fold, load, (masks,), credit_for(name)))
    return cases


def talisman_patches(folder: Path) -> Iterator[tuple[np.ndarray, int, str | None]]:
    """HU, Pattern.value and patient of each ready-made patch. Patches meant for training alone have no patient."""
    for path in sorted(folder.glob("**/ILD_DB_talismanTestSuite/*.tif")):
        if match := re.fullmatch(r"(.+)_patch\d+_patient(.+)", path.stem):
            pattern = NORMAL if match[1] == "healthy" else BY_KEY[match[1]]
            with Image.open(path) as image:
                hu = np.asarray(image).astype(np.int16)
            patient = None if match[2].startswith("-1") else f"{SOURCE}-{match[2]}"
            yield hu, pattern.value, patient


def _load(folder: Path, lung_folder: Path) -> Labelled:
    """Slices go by the number in their file names, as the masks do. Only their in-plane geometry matters."""
    import pydicom

    def numbered(paths: Iterator[Path]) -> dict[int, pydicom.Dataset]:
        files = {int(re.findall(r"\d+", path.stem)[-1]): pydicom.dcmread(path, force=True) for path in paths}
        for file in files.values():
            file.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        return dict(sorted(files.items(), reverse=True))

    images, regions, lungs = (numbered(place.glob("*.dcm")) for place in (folder, folder / "roi_mask", lung_folder))
    images = {number: image for number, image in images.items() if number in lungs}
    if not images:
        raise LungTextureError(
            f"No lung masks for {folder} were found in {lung_folder}. Unpack ILD_DB_lungMasks there."
        )
    hu = np.stack([pydicom.pixels.apply_rescale(image.pixel_array, image) for image in images.values()])
    labels = np.zeros(hu.shape, np.uint8)
    for plane, number in zip(labels, images, strict=True):
        plane[lungs[number].pixel_array > 0] = UNLABELLED
        if number in regions:
            drawn = regions[number].pixel_array
            plane[drawn > 0] = np.where(drawn > len(PATTERNS), UNLABELLED, drawn)[drawn > 0]
    first = next(iter(images.values()))
    row_mm, column_mm = map(float, first.PixelSpacing)
    info = ScanInfo(thickness_mm=float(first.get("SliceThickness") or ASSUMED_THICKNESS_MM))
    voxels = hu.clip(*STORED_HU).astype(np.int16)
    affine = np.diag([column_mm, row_mm, SLICE_STEP_MM, 1])
    return Labelled(Scan(voxels, affine, info), labels)
