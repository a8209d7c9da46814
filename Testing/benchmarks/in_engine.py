"""The engine, called directly. Given an .npz it needs only torch, NumPy and SciPy."""

import statistics
from pathlib import Path

from benchmarks.inputs import PRIOR_DAYS, load
from benchmarks.meters import peak_gb, seconds, stage

CLICKS = 7


def _read(engine, scan):
    from lungtexture.reading import Reading

    figures = {}
    with stage(figures, "whole reading"):
        with stage(figures, "patterns"):
            mapped = engine.analyze(scan)
        with stage(figures, "lobes"):
            mapped = engine.find_lobes(scan, mapped)
        with stage(figures, "search"):
            reading = engine.complete(Reading(scan, mapped))
    return reading, figures


def _export(figures, reading, folder):
    from lungtexture.export.dicom import write_dicom
    from lungtexture.export.results import write_results

    with stage(figures, "export"):
        write_results(reading, Path(folder, "results"))
    with stage(figures, "DICOM export"):
        write_dicom(reading, Path(folder, "dicom"))


def measure(case, device, folder, runs):
    """A GPU is timed on the first run alone, since it meets each scan for the first time."""
    figures = {}
    with stage(figures, "start"):
        import torch

        from lungtexture.engine import Engine

        engine = Engine(device)
        engine.warm_up()
    with stage(figures, "read"):
        scan = load(case["path"])
    on_gpu = engine.device.kind == "cuda"
    timed = [_read(engine, scan)[1] for _ in range(0 if on_gpu else runs - 1)]
    reading, last = _read(engine, scan)
    figures |= {name: statistics.median(run[name] for run in [*timed, last]) for name in last}
    figures["proposals"] = len(reading.proposals)
    if nodule := case["nodule"]:
        figures["click"] = statistics.median(seconds(lambda: engine.read_nodule(scan, nodule)) for _ in range(CLICKS))
    if Path(case["path"]).is_dir():
        _export(figures, reading, folder)
    figures["peak GB"] = peak_gb()
    if case["prior"]:
        prior = engine.read(load(case["prior"]))
        with stage(figures, "comparison"):
            engine.compare(reading, prior, PRIOR_DAYS)
        figures["peak GB with a prior"] = peak_gb()
    if on_gpu:
        figures["GPU GB"] = torch.cuda.max_memory_reserved() / 1e9
    return figures | {"machine": f"{engine.device}, torch {torch.__version__}, {torch.get_num_threads()} threads"}
