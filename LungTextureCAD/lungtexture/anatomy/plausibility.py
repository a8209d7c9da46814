"""The one check of a result against anatomy: lungs of a possible size, in a chest that lies as its header says.

Each judgement is made only where the scan covers enough for it, so a slice, a crop or one lung is never refused for
what it does not show. The limits lie between what 31 whole series and their crops measure, and what they measure with
a wrong header.
"""

from dataclasses import replace

from lungtexture.anatomy.body import TISSUE_ABOVE_HU, outside_body
from lungtexture.anatomy.chest import Chest, coarse_chest
from lungtexture.errors import ImpossibleLungsError, NoLungsError
from lungtexture.i18n import _
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

BODY_FIELD_MM = 150.0
"""A smaller field of view is a crop, which need not show a body."""
MOST_DENSE_BONE = 0.25
"""Of a chest's tissue, with contrast agent. The series have 0.06 at most, and a skull has more."""
WIDEST_HEAD_MM = 220.0
"""A head is under 180 mm wide, and the series' chests over 380."""
LEAST_SECTION_SHARE, LEAST_SECTION_MM2 = 0.12, 6000.0
"""Lung fills more of the body's section than one of these, except at its tips. Sinuses and bowel gas fill less."""
LARGEST_MM = (450.0, 310.0, 400.0)
"""Height, depth and width. The series reach 324, 215 and 309."""
FLATTEST = 0.45
"""Whole lungs' height over their width. The series have at least 0.8."""
LONG_MM = 70.0
"""Lungs are judged along the body only if so much of them is covered. Swept with the limits of `chest`."""
UPSIDE_DOWN_BELOW = 0.89
"""Of `widening_downwards`. The series have 1.14 or more, and so 0.88 or less upside down."""
BASE_OFF_CENTRE = 0.13
"""A base narrows too, but into the recesses at the back. Swept with the limits of `chest`."""
TURNED_BELOW, SLAB_TURNED_BELOW = -0.22, -0.42
"""Of `spine_behind`: for long lungs, and for the rest, whose shape says less. Turned series have -0.29 or less."""
HEART_RIGHT_BELOW = -0.15
"""Of `heart_left`. The series have 0.01 to 0.48."""
SURELY_LEFT_FROM, SLAB_MIRRORED_BELOW = 0.05, -0.25
"""Of `heart_and_aorta_left`. Of 38 long scans 35 reach the first, and none falls under its negative. One single slice
in twenty falls under the second."""
LEAST_BALANCE = 0.72
"""A lung that is smaller still has lost volume, which hides where the heart lies. Three series have less."""


def check_lungs(chest: Chest) -> None:
    """Refuse what cannot be lungs, whichever way round the patient lies."""
    if not chest.lung.any():  # A tip between two coarse slices.
        return
    if chest.field_mm >= BODY_FIELD_MM and not _lie_in_a_chest(chest):
        raise NoLungsError(_("No lungs were found in this scan, only air outside a chest. Choose a CT of the chest."))
    height, depth, width = chest.size_mm
    too_large = any(size > limit for size, limit in zip(chest.size_mm, LARGEST_MM, strict=True))
    if too_large or (chest.shows_both_lungs and chest.holds_whole_lungs and height < FLATTEST * width):
        message = _(
            "These lungs would be {width:.0f} mm wide, {depth:.0f} mm deep and {height:.0f} mm high, which no "
            "person's are: the voxel size in the header is wrong. "
            "Use the original DICOM series, or correct the spacing."
        )
        raise ImpossibleLungsError(message.format(width=width, depth=depth, height=height))
    if _is_upside_down(chest):
        message = _(
            "This scan is upside down: the lungs' apex lies towards the feet, so zones would be wrong and sides a "
            "guess. Use the original DICOM series, or convert it again with its slices in order. If the DICOM is "
            "upside down too, head first and feet first were mixed up at the scanner: have its orientation corrected."
        )
        raise ImpossibleLungsError(message)


def plainly_shows_lungs(scan: Scan) -> bool:
    """Without a model: whether the scan is a crop, or the air within its body fills a chest. If not, it still may."""
    upright = axial_view(scan).scan
    chest = coarse_chest(upright.voxels, upright.voxels, upright.spacing)
    if chest.field_mm < BODY_FIELD_MM:
        return True
    air = (chest.hu <= TISSUE_ABOVE_HU) & ~outside_body(chest.hu, float(chest.pixel_mm.max()))
    chest = replace(chest, lung=air)
    section_mm2 = chest.lung_pixels.max() * chest.pixel_mm.prod()
    return bool(section_mm2 >= LEAST_SECTION_MM2) and chest.dense_bone_share <= MOST_DENSE_BONE


def lies_turned(chest: Chest, from_dicom: bool = False) -> bool:
    """Whether the spine lies in front, as when a prone patient was entered as supine. Refuses a mirror image.

    A scanner cannot mirror a scan, but a converter can. So a volume file is turned only if that puts the heart left.
    """
    if not (chest.lung.any() and chest.shows_both_lungs):
        return False
    is_long = _shows_long_lungs(chest)
    if chest.spine_behind >= (TURNED_BELOW if is_long else SLAB_TURNED_BELOW):
        return False
    turned = chest.turned()
    needed = SURELY_LEFT_FROM if is_long else SLAB_MIRRORED_BELOW
    if has_heart_on_right(turned) or (not from_dicom and turned.heart_and_aorta_left < needed):
        message = _(
            "This scan is mirrored, or may be: the spine lies in front, and turning it would not put the heart "
            "plainly on the left. Use the original DICOM series, or convert it again with its orientation."
        )
        raise ImpossibleLungsError(message)
    return True


def has_heart_on_right(chest: Chest) -> bool:
    """As in situs inversus, a shifted mediastinum, or a mirror image. Anatomy cannot tell these apart."""
    return shows_whole_pair(chest) and chest.balance >= LEAST_BALANCE and chest.heart_left < HEART_RIGHT_BELOW


def shows_whole_pair(chest: Chest) -> bool:
    return _shows_long_lungs(chest) and chest.holds_whole_lungs


def _is_upside_down(chest: Chest) -> bool:
    if not _shows_long_lungs(chest) or chest.widening_downwards >= UPSIDE_DOWN_BELOW:
        return False
    return chest.holds_whole_lungs or chest.lower_end_off_centre < BASE_OFF_CENTRE


def _shows_long_lungs(chest: Chest) -> bool:
    return bool(chest.lung.any()) and chest.shows_both_lungs and chest.size_mm[0] >= LONG_MM


def _lie_in_a_chest(chest: Chest) -> bool:
    if chest.dense_bone_share > MOST_DENSE_BONE:
        return False
    section_mm2 = chest.lung_pixels.max() * chest.pixel_mm.prod()
    if chest.largest_section_share >= LEAST_SECTION_SHARE or section_mm2 >= LEAST_SECTION_MM2:
        return True
    # So little lung is a tip, which runs out of the scan, and lies between the shoulders or beside the liver.
    width_mm = chest.body_width_mm
    return bool(chest.lung_pixels[[0, -1]].any()) and (width_mm is None or width_mm > WIDEST_HEAD_MM)
