"""Scans written as scanners and other programs write them."""

import itertools
from copy import deepcopy

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, uid

from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

PATIENT_NAME, BIRTH_DATE = "Müller^Erika", "19570812"
ORIENTATIONS = list(itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)))


def strided(scan, steps):
    """Every so many voxels along k, j and i, which may run backwards."""
    start = [0 if step > 0 else count - 1 for step, count in zip(steps, scan.voxels.shape, strict=True)]
    affine = scan.affine * [*steps[::-1], 1]
    affine[:3, 3] = scan.to_world(start[::-1])
    return Scan(scan.voxels[tuple(slice(None, None, step) for step in steps)], affine, scan.info)


def reoriented(scan, order, signs):
    """The same anatomy with its array axes flipped and reordered."""
    flipped = strided(scan, signs)
    columns = [2 - axis for axis in reversed(order)]
    return Scan(np.ascontiguousarray(flipped.voxels.transpose(order)), flipped.affine[:, [*columns, 3]], scan.info)


def write_volume(scan, path, compressed=False):
    image = sitk.GetImageFromArray(scan.voxels)
    image.SetSpacing(scan.spacing.tolist())
    image.SetDirection((scan.affine[:3, :3] / scan.spacing).ravel().tolist())
    image.SetOrigin(scan.affine[:3, 3].tolist())
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path), compressed)
    return path


def ct_slices(scan, **attributes):
    """A dataset for each slice, in unsigned 16 bits with an intercept."""
    common = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": PATIENT_NAME,
        "PatientBirthDate": BIRTH_DATE,
        "PatientID": "P-17",
        "StudyDate": "20240131",
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "FrameOfReferenceUID": uid.generate_uid(),
        "SeriesNumber": 2,
        "ConvolutionKernel": "B31f",
        "SliceThickness": _decimals(scan.spacing)[2],
        "PixelSpacing": _decimals(scan.spacing[1::-1]),
        "ImageOrientationPatient": _decimals((scan.affine[:3, :2] / scan.spacing[:2]).T.ravel()),
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
    }
    slices = []
    for level, plane in enumerate(scan.voxels):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.SOPInstanceUID = uid.generate_uid()
        dataset.ImagePositionPatient = _decimals(scan.to_world([0, 0, level]))
        dataset.update(common | attributes)
        store(dataset, (plane + 1024).astype(np.uint16), intercept=-1024)
        slices.append(dataset)
    return slices


def store(dataset, stored, slope=1, intercept=0):
    dataset.Rows, dataset.Columns = stored.shape[-2:]
    dataset.PixelRepresentation = int(stored.dtype.kind == "i")
    dataset.RescaleSlope, dataset.RescaleIntercept = slope, intercept
    dataset.PixelData = stored.tobytes()


def enhanced(slices):
    """The slices as one multi-frame dataset."""
    dataset = deepcopy(slices[0])
    dataset.SOPClassUID = uid.EnhancedCTImageStorage
    dataset.NumberOfFrames = len(slices)
    dataset.PixelData = b"".join(single.PixelData for single in slices)
    shared = {
        "PixelMeasuresSequence": ("PixelSpacing", "SliceThickness"),
        "PlaneOrientationSequence": ("ImageOrientationPatient",),
        "CTReconstructionSequence": ("ConvolutionKernel",),
    }
    own = {
        "PlanePositionSequence": ("ImagePositionPatient",),
        "PixelValueTransformationSequence": ("RescaleSlope", "RescaleIntercept"),
    }
    dataset.SharedFunctionalGroupsSequence = [_groups(slices[0], shared)]
    dataset.PerFrameFunctionalGroupsSequence = [_groups(single, own) for single in slices]
    for keyword in itertools.chain(*shared.values(), *own.values()):
        delattr(dataset, keyword)
    return dataset


def write_series(slices, folder, name="{:03d}.dcm"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(slices):
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
        dataset.file_meta.MediaStorageSOPInstanceUID = dataset.get("SOPInstanceUID") or uid.generate_uid()
        dataset.preamble = bytes(128)
        dataset.save_as(folder / name.format(number))
    return folder


def _groups(source, sequences):
    groups = Dataset()
    for sequence, keywords in sequences.items():
        item = Dataset()
        item.update({keyword: source.get(keyword) for keyword in keywords})
        setattr(groups, sequence, [item])
    return groups


def _decimals(values):
    return [f"{value:.6f}" for value in values]


def assert_same(read, expected):
    upright = axial_view(read).scan
    assert np.array_equal(upright.voxels, expected.voxels)
    assert np.allclose(upright.affine, expected.affine, atol=1e-3)
