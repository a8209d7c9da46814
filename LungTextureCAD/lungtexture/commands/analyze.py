"""`lungtexture analyze`."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lungtexture.commands.common import clicks_of, points_table, scan_marks, start_engine, tell_of_kept
from lungtexture.commands.notes import reader_notes
from lungtexture.commands.prior import Prior
from lungtexture.errors import LungTextureError
from lungtexture.export import results
from lungtexture.export.corrected import CorrectedMaps
from lungtexture.export.findings import findings_text
from lungtexture.export.slice_table import SliceLabels
from lungtexture.export.training_case import check_training_case, save_training_case
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.scan.points import read_points
from lungtexture.scan.reading import choose_source, read_source


def run(options: argparse.Namespace) -> int:
    """All that can be refused without a model is refused first."""
    points = points_table(options.nodules) if options.nodules else None
    verdicts = read_points(options.proposals) if options.proposals else None
    marks = scan_marks(options)
    slice_labels = SliceLabels.read(options.slice_labels) if options.slice_labels else None
    maps = CorrectedMaps(
        options.corrected, options.corrected_honeycombing, options.corrected_lungs, options.corrected_lobes
    )
    if maps.lobes and not options.lobes:
        raise LungTextureError("--corrected-lobes needs the lobes. Leave out --no-lobes.")
    source = choose_source(options.ct, options.series)
    if "dicom" in options.extras and not source.is_dicom:
        raise LungTextureError(f"{source.path.name} is not DICOM, so there is no study to add to. Leave out --dicom.")
    prior = Prior.of(options)
    kept = _check_folder(options, maps)
    with ThreadPoolExecutor(1) as reader:
        voxels = reader.submit(read_source, source)
        engine = start_engine(options)
        scan = voxels.result()
    if options.training_case:
        check_training_case(scan, options.training_case)
    earlier = prior.opened(scan, engine) if prior else None
    reading = engine.read(
        scan,
        clicks_of(points, scan, options.ct),
        verdicts=clicks_of(verdicts, scan, options.ct, proposals=True),
        guideline=GuidelineChoice(options.guideline, options.risk),
        marks=marks,
        notes=reader_notes(options, scan),
        force=options.force,
        lobes=options.lobes,
        search=options.search,
    )
    reading = maps.applied_to(reading)
    if slice_labels:
        reading = slice_labels.applied_to(reading, repaint=maps.patterns is None)
    if prior and earlier:
        reading = prior.compared(reading, earlier, engine)
    written = results.write_results(reading, options.out, options.extras, set_aside=[path.name for path in kept])
    print(findings_text(reading))
    print(f"Ran on {engine.device}. Wrote {', '.join(path.name for path in written)} in {options.out}")
    tell_of_kept(kept)
    if options.training_case:
        print(f"Saved {save_training_case(reading, options.training_case, options.patient)} in {options.training_case}")
    return 0


def _check_folder(options: argparse.Namespace, maps: CorrectedMaps) -> dict[Path, Path]:
    expected = {
        results.OUTLINES: options.nodules or options.proposals or options.prior,
        **dict.fromkeys(results.OF_A_COMPARISON, options.prior),
        results.LOBES: options.lobes,
        results.CANDIDATES: options.search,
    }
    inputs = options.nodules, options.proposals, options.prior_nodules, options.slice_labels, *maps.paths
    names = [name for name, wanted in expected.items() if wanted]
    return results.check_result_folder(options.out, options.extras, names, list(filter(None, inputs)))
