"""The figures as Markdown: the stages of each route, then the targets."""

import operator

from benchmarks.inputs import MAIN, TENFOLD

STAGES = ("start", "read", "patterns", "lobes", "search", "whole reading", "cold run", "export", "DICOM export")
STAGES += ("click", "click after a rest", "accept", "comparison")
STAGES += ("peak GB", "peak GB with a prior", "idle host GB", "proposals")
STALLS = ("stall in run", "stall in click", "stall in scroll")
INSTANT_SLICES = 1 / 6
"""Of the time that lungmask's network takes for one."""


def _markdown(rows):
    rows = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def _total(figures):
    return figures.get("whole reading") or figures["cold run"]


def stage_table(results):
    routes, baselines = results["routes"], results.get("baselines")
    columns = [name for name in STAGES if any(name in by_case[MAIN] for by_case in routes.values())]
    rows = [["route (seconds)", "scan", "slices", *columns, "times as fast as lungmask"]]
    for route, by_case in routes.items():
        for case, figures in by_case.items():
            slices = results["slices"][case]
            cells = [f"{figures[name]:.3g}" if name in figures else "" for name in columns]
            ratio = f"{slices * baselines['lungmask'] / _total(figures):.0f}" if baselines else ""
            rows.append([route, case, slices, *cells, ratio])
    return _markdown(rows)


def _gpu_targets(engine):
    yield "patterns on the GPU, s", engine["patterns"], "<=", 0.2
    yield "whole reading on the GPU, s", engine["whole reading"], "<=", 0.5
    if "click" in engine:
        yield "click on the GPU, ms", 1000 * engine["click"], "<=", 20
    yield "peak memory on the GPU, GB", engine["GPU GB"], "<=", 2


def _against_baselines(main, baselines, slices):
    lungmask, engine = slices * baselines["lungmask"], main["engine"]
    yield "engine: whole reading, times as fast as lungmask's network", lungmask / engine["whole reading"], ">=", 40
    yield "engine: patterns, times as fast as lungmask's network", lungmask / engine["patterns"], ">=", 80
    paper = slices * baselines["paper"]
    yield "engine: patterns, times as fast as the paper's network", paper / engine["patterns"], ">=", 6
    if "command line" in main:
        cold = main["command line"]["cold run"]
        yield "cold command line, times as fast as lungmask's network", lungmask / cold, ">=", 25
    for route, figures in main.items():
        for name in ("click", "click after a rest", "accept", *STALLS):
            if name in figures:
                yield (
                    f"{route}: {name}, in lungmask slices",
                    figures[name] / baselines["lungmask"],
                    "<=",
                    INSTANT_SLICES,
                )


def _against_the_engine(route, by_case, engine):
    figures = by_case[MAIN]
    yield f"{route}: comparison, in whole readings", figures["comparison"] / engine["whole reading"], "<=", 2
    if "DICOM export" in figures:
        yield f"{route}: DICOM export, over the patterns", figures["DICOM export"] / engine["patterns"], "<=", 1 / 3
    if TENFOLD in by_case:
        yield f"{route}: {TENFOLD}, times as long", _total(by_case[TENFOLD]) / _total(figures), "<=", 11
    if route == "panel":
        yield "panel: whole reading, over the engine's", figures["whole reading"] / engine["whole reading"], "<=", 1.3
        yield "panel: first overlay, over the whole reading", figures["first overlay"] / _total(figures), "<=", 0.1


def _targets(results):
    main = {route: by_case[MAIN] for route, by_case in results["routes"].items()}
    on_gpu = "GPU GB" in main["engine"]
    if on_gpu:
        yield from _gpu_targets(main["engine"])
    if baselines := results.get("baselines"):
        yield from _against_baselines(main, baselines, results["slices"][MAIN])
    for route, by_case in results["routes"].items():
        yield from _against_the_engine(route, by_case, main["engine"])
        if not on_gpu:
            yield f"{route}: peak memory of its processes, GB", main[route]["peak GB"], "<=", 1.5
            yield f"{route}: the same with a prior, GB", main[route]["peak GB with a prior"], "<=", 2.2
    if batch := results.get("batch"):
        share = batch["a scan"] / main["command line"]["cold run"]
        yield f"batch of {batch['scans']}: a scan, over a cold single run", share, "<=", 0.8


def target_table(results):
    compare = {"<=": operator.le, ">=": operator.ge}
    rows = [
        [name, f"{value:.3g}", f"{sign} {limit:.3g}", "yes" if compare[sign](value, limit) else "NO"]
        for name, value, sign, limit in _targets(results)
    ]
    return _markdown([[f"measure, at {results['slices'][MAIN]} slices", "reached", "target", "met"], *rows])
