"""Time the engine, the panel, the console and the command line, beside lungmask's network and the ILD paper's."""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.inputs import MAIN
from benchmarks.tables import stage_table, target_table

RUNS = 3
BATCH_SCANS = 20
ROUTES = {
    "engine": "in_engine.measure",
    "panel": "in_slicer.panel",
    "console": "in_slicer.console",
    "command line": "command_line.single",
}


def in_new_process(name, *arguments):
    """Each measurement starts cold, and has its peak memory to itself."""
    module, function = name.split(".")
    code = (
        f"import json, sys; from benchmarks.{module} import {function};"
        f"json.dump({function}(*json.loads(sys.argv[1])), open(sys.argv[2], 'w'))"
    )
    with tempfile.NamedTemporaryFile("r") as answer:
        subprocess.run([sys.executable, "-c", code, json.dumps(arguments), answer.name], check=True)
        return json.load(answer)


def measure(options, folder):
    given = options.ct, options.nodule, options.also, folder, options.engine_only, options.quick
    cases = in_new_process("inputs.prepare", *given)
    results = {"slices": {name: case["slices"] for name, case in cases.items()}, "routes": {}}
    for route in ["engine"] if options.engine_only else ROUTES:
        results["routes"][route] = {}
        for name, case in cases.items():
            print(f"{route}, {name}", file=sys.stderr)
            runs = RUNS if name == MAIN and not options.quick else 1
            with tempfile.TemporaryDirectory(dir=folder) as out:
                results["routes"][route][name] = in_new_process(ROUTES[route], case, options.device, out, runs)
    if options.device == "cpu" and importlib.util.find_spec("lungmask"):
        results["baselines"] = in_new_process("baselines.measure")
    if not (options.engine_only or options.quick):
        source = cases[MAIN]["path"]
        results["batch"] = in_new_process("command_line.batch", source, options.device, folder, BATCH_SCANS)
    return results


def report(results, name):
    print(f"{name}. {results['routes']['engine'][MAIN]['machine']}.")
    if baselines := results.get("baselines"):
        lungmask, paper = (1000 * baselines[network] for network in ("lungmask", "paper"))
        print(f"A slice takes lungmask's network {lungmask:.0f} ms, and the paper's ten crops {paper:.0f} ms.")
    else:
        print("No comparison: it runs on the CPU, and needs `pip install --no-deps lungmask`.")
    print("", stage_table(results), "", target_table(results), sep="\n")


def main():
    parser = argparse.ArgumentParser(prog="run.py benchmark", description=__doc__)
    parser.add_argument("ct", nargs="?", metavar="CT", help="a CT, or an .npz of voxels and affine; else the phantom")
    parser.add_argument("--nodule", nargs=3, type=float, metavar=("L", "P", "S"), help="where to click in the CT")
    parser.add_argument("--also", nargs="+", default=[], metavar="CT", help="more scans, timed as they are")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--engine-only", action="store_true", help="needs only torch, NumPy and SciPy")
    parser.add_argument("--quick", action="store_true", help="the CT as given, one run of each, and no batch")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save every figure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = measure(options, folder)
    if options.json:
        options.json.write_text(json.dumps(results, indent=2))
    report(results, Path(options.ct).name if options.ct else "The phantom")


if __name__ == "__main__":
    main()
