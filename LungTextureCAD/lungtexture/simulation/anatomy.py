"""A healthy chest drawn from simple solids, placed by eye.

Lengths are millimetres, and places are counted from the middle of the volume: Z to the head, Y to the back, X to the
left. A `_LEVEL` is a value of an outline's function, which is 1 on the outline and grows outwards.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lungtexture.anatomy.regions import LEFT_LUNG, RIGHT_LUNG
from lungtexture.simulation.fields import blur, draw_tube, smooth_noise

SHAPE = (112, 256, 336)
SPACING = np.array([2.0, 1.0, 1.0])
MIDDLE = (np.array(SHAPE) - 1) * SPACING / 2
Z, Y, X = (
    axis * float(step) - float(middle)
    for axis, step, middle in zip(np.indices(SHAPE, np.float32, sparse=True), SPACING, MIDDLE, strict=True)
)


class Column(NamedTuple):
    """An upright cylinder."""

    y: float
    x: float
    radius: float
    bottom: float = -np.inf
    top: float = np.inf

    def mask(self) -> np.ndarray:
        disc = (Y - self.y) ** 2 + (X - self.x) ** 2 < self.radius**2
        return np.asarray(disc & (self.bottom < Z) & (self.top > Z))


class Oval(NamedTuple):
    """An axial outline, the squarer the higher its power."""

    y: float
    half_width: float
    half_depth: float
    power: float

    def level(self) -> np.ndarray:
        across = np.abs(X / self.half_width) ** self.power
        deep = np.abs((Y - self.y) / self.half_depth) ** self.power
        return np.asarray((across + deep) ** (1 / self.power))


AIR_HU = -1000
FAT_HU = -100
PLEURAL_FAT_HU = -80
MEDIASTINAL_FAT_HU = -70
SKIN_HU = 10
CORD_HU = 25
MUSCLE_HU = 45
BLOOD_HU = 45
LIVER_HU = 55
MARROW_HU = 190
ARCH_HU = 420
RIB_HU = 430
CORTEX_HU = 520
SCANNER_BLUR_MM = 0.6

BODY = Oval(y=2, half_width=163, half_depth=118, power=2.5)
MUSCLE_LEVEL = 0.93
FAT_LEVEL = 0.985
CAGE = Oval(y=3, half_width=132, half_depth=91, power=2.4)
APEX_Z = 100
APEX_Y = 12
APEX_X = 45
APEX_HALF_WIDTH = 87
APEX_HALF_DEPTH = 100
APEX_POWER = 4
FAT_PLANE_LEVEL = 1.12
FAT_PLANE_HALF_LEVEL = 0.015
RIB_LEVEL = 1.055
RIB_HALF_LEVEL = 0.03
RIB_SLOPE = 0.45
RIB_PERIOD = 24
RIB_HEIGHT = 11
RIB_FRONT_Y = -72
STERNUM_Y = -96
STERNUM_HALF_SIZE = (75, 5, 14)

MARROW = Column(y=58, x=0, radius=16)
VERTEBRAL_BODY = MARROW._replace(radius=18)
AROUND_SPINE = MARROW._replace(radius=22)
CORD = Column(y=85, x=0, radius=8)
ARCH = CORD._replace(radius=12)
SPINOUS_Y = (90, 106)
SPINOUS_HALF_WIDTH = 3

HEART_CENTRE = (-38, -32, 14)
HEART_RADII = (52, 47, 58)
AORTA = Column(y=40, x=24, radius=13, top=60)
GREAT_VESSELS = Column(y=-30, x=-3, radius=19, bottom=-30, top=85)
MEDIASTINUM_Y = -5
MEDIASTINUM_HALF_DEPTH = 48
MEDIASTINUM_BULGE = 20
JUNCTION_HALF_WIDTH = 5
GUTTER_Y = 55
GUTTER_HALF_WIDTH = 19
GUTTER_SLOPE = 3
RECESS_Z = -104
RIGHT_DOME_HEIGHT = 54
LEFT_DOME_HEIGHT = 48
DOME_Y = -15
DOME_X = 58
DOME_RADIUS = 70

LUNG_ROUNDING_MM = 4
PARENCHYMA_HU = -865
GRAVITY_HU_PER_MM = 0.25
PARENCHYMA_UNEVENNESS_HU = 12
PARENCHYMA_SCALE_MM = 3
HILA = {RIGHT_LUNG: (12, 4, -30), LEFT_LUNG: (16, 10, 32)}
TWIGS_PER_LUNG = 1100
TWIG_RADIUS = 0.33
RADIUS_POWER = 0.41
"""A vessel's radius grows by this power of the twigs that it feeds."""
BRANCH_REACH = 0.45
CARINA = (38, 2, 0)
AIRWAY_RADII_BY_END = {(120, -12, 0): 8.5, (20, 14, -24): 6, (18, 16, 25): 5.5}
AIRWAY_FROM_SHARE = 0.1


def healthy_chest(rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """HU without noise, and the lungs' sides."""
    cage = _rib_cage()
    inside = cage < 1
    blood = _heart() | AORTA.mask() | GREAT_VESSELS.mask()
    abdomen = _below_diaphragm()
    mediastinum = _mediastinum()
    solid = blood | abdomen | mediastinum | AROUND_SPINE.mask()
    lungs = blur(inside & ~solid, SPACING, LUNG_ROUNDING_MM) > 0.5
    sides = np.where(X < 0, RIGHT_LUNG, LEFT_LUNG).astype(np.uint8)
    sides = np.where(lungs, sides, 0)

    hu = _chest_wall(cage)
    hu[inside & mediastinum & (Y < GUTTER_Y)] = MEDIASTINAL_FAT_HU
    hu[blood] = BLOOD_HU
    hu[inside & abdomen] = LIVER_HU
    _draw_spine(hu)
    hu[lungs] = _lung_hu(sides, rng)[lungs]
    airways = _airways()
    hu += airways * (AIR_HU - hu)
    sides[airways > AIRWAY_FROM_SHARE] = 0
    return blur(hu, SPACING, SCANNER_BLUR_MM), sides


def _heart() -> np.ndarray:
    z, y, x = ((axis - at) / radius for axis, at, radius in zip((Z, Y, X), HEART_CENTRE, HEART_RADII, strict=True))
    return np.asarray(z * z + y * y + x * x < 1)


def _below_diaphragm() -> np.ndarray:
    height = np.where(X > 0, LEFT_DOME_HEIGHT, RIGHT_DOME_HEIGHT)
    squared_distance = (np.abs(X) - DOME_X) ** 2 + (Y - DOME_Y) ** 2
    diaphragm = RECESS_Z + height * np.exp(-squared_distance / DOME_RADIUS**2)
    return np.asarray(diaphragm > Z)


def _mediastinum() -> np.ndarray:
    off_middle = (Y - MEDIASTINUM_Y) / MEDIASTINUM_HALF_DEPTH
    half_width = JUNCTION_HALF_WIDTH + MEDIASTINUM_BULGE * np.exp(-(off_middle**2))
    half_width_behind = GUTTER_HALF_WIDTH + (Y - GUTTER_Y) / GUTTER_SLOPE
    beside_spine = (Y > GUTTER_Y) & (np.abs(X) < half_width_behind)
    return np.asarray((np.abs(X) < half_width) | beside_spine)


def _rib_cage() -> np.ndarray:
    """1 on the inner chest wall, which closes into a dome over each apex."""
    across = (np.abs(X) - APEX_X) / APEX_HALF_WIDTH
    deep = (Y - APEX_Y) / APEX_HALF_DEPTH
    domes = np.sqrt(across**2 + deep**2)
    rise = np.maximum(Z / APEX_Z, 0)
    blend = np.minimum(rise, 1) ** 2
    outline = (1 - blend) * CAGE.level() + blend * domes
    return np.asarray((outline**2 + rise**APEX_POWER) ** 0.5)


def _chest_wall(cage: np.ndarray) -> np.ndarray:
    body = BODY.level()
    muscle = body < MUSCLE_LEVEL
    layers = np.select([muscle, body < FAT_LEVEL, body < 1], [MUSCLE_HU, FAT_HU, SKIN_HU], AIR_HU)
    hu = np.broadcast_to(layers, SHAPE).astype(np.float32)
    fat_plane = np.abs(cage - FAT_PLANE_LEVEL) < FAT_PLANE_HALF_LEVEL
    hu[fat_plane & muscle] = PLEURAL_FAT_HU
    hoops = (Z - RIB_SLOPE * Y) % RIB_PERIOD < RIB_HEIGHT
    shell = np.abs(cage - RIB_LEVEL) < RIB_HALF_LEVEL
    hu[hoops & shell & (Y > RIB_FRONT_Y)] = RIB_HU
    height, depth, width = STERNUM_HALF_SIZE
    hu[(np.abs(Z) < height) & (np.abs(Y - STERNUM_Y) < depth) & (np.abs(X) < width)] = RIB_HU
    return hu


def _draw_spine(hu: np.ndarray) -> None:
    front, back = SPINOUS_Y
    spinous_process = (np.abs(X) < SPINOUS_HALF_WIDTH) & (front < Y) & (back > Y)
    hu[ARCH.mask() | spinous_process] = ARCH_HU
    hu[CORD.mask()] = CORD_HU
    hu[VERTEBRAL_BODY.mask()] = CORTEX_HU
    hu[MARROW.mask()] = MARROW_HU


def _lung_hu(sides: np.ndarray, rng: Generator) -> np.ndarray:
    vessels = np.zeros(SHAPE, np.float32)
    for side, hilum in HILA.items():
        targets = rng.choice(np.argwhere(sides == side), TWIGS_PER_LUNG) * SPACING
        _grow_tree(vessels, MIDDLE + hilum, targets)
    unevenness = PARENCHYMA_UNEVENNESS_HU * smooth_noise(SHAPE, SPACING, PARENCHYMA_SCALE_MM, rng)
    parenchyma = PARENCHYMA_HU + GRAVITY_HU_PER_MM * Y + unevenness
    return np.asarray(parenchyma + vessels * (BLOOD_HU - parenchyma))


def _grow_tree(vessels: np.ndarray, start: np.ndarray, targets: np.ndarray) -> None:
    """Branch towards the middle of the territory served, and split that territory along its longest axis."""
    is_twig = len(targets) == 1
    centre = targets.mean(0)
    end = start + (centre - start) * (1 if is_twig else BRANCH_REACH)
    radius = TWIG_RADIUS * len(targets) ** RADIUS_POWER
    draw_tube(vessels, SPACING, np.array([start, end]), radius, SPACING[0])
    if is_twig:
        return
    offsets = targets - centre
    longest_axis = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, -1]
    half = offsets @ longest_axis > 0
    for part in (half, ~half):
        if 0 < part.sum() < len(targets):
            _grow_tree(vessels, end, targets[part])


def _airways() -> np.ndarray:
    airways = np.zeros(SHAPE, np.float32)
    for end, radius in AIRWAY_RADII_BY_END.items():
        draw_tube(airways, SPACING, MIDDLE + np.array([CARINA, end]), radius, SPACING[0])
    return airways
