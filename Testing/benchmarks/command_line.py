"""The command line from cold: a new process each time, with the files in the system's cache."""

import resource
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.inputs import PRIOR_DAYS
from benchmarks.meters import seconds


def _lungtexture(*arguments):
    command = [sys.executable, "-m", "lungtexture", *map(str, arguments)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def _peak_gb():
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9


def single(case, device, folder, runs):
    """What an option costs is what it adds to a plain run."""

    def analyze(scan, name, *options, runs=1):
        arguments = "analyze", scan, "--out", Path(folder, name), "--device", device, *options
        return statistics.median(_lungtexture(*arguments) for _ in range(runs))

    plain = analyze(case["path"], "plain", runs=runs)
    figures = {"cold run": plain}
    if prior := case["prior"]:
        figures["DICOM export"] = analyze(case["path"], "dicom", "--dicom", runs=runs) - plain
    figures["peak GB"] = _peak_gb()
    if prior:
        analyze(prior, "prior")
        options = "--prior", prior, "--prior-results", Path(folder, "prior"), "--days", PRIOR_DAYS
        figures["comparison"] = analyze(case["path"], "compared", *options) - plain
        figures["peak GB with a prior"] = _peak_gb()
    return figures


def batch(source, device, folder, count):
    inputs = [shutil.copytree(source, Path(folder, "copies", str(number))) for number in range(count)]
    elapsed = _lungtexture("batch", *inputs, "--out", Path(folder, "cohort"), "--device", device)
    assert len(list(Path(folder, "cohort").glob("*/summary.json"))) == count
    return {"a scan": elapsed / count, "scans": count, "peak GB": _peak_gb()}
