import csv
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
from ct_files import ct_slices, reoriented, strided, write_series, write_volume
from pydicom import uid

import lungtexture
from lungtexture.batch import cluster, local, run
from lungtexture.batch.jobs import BatchOptions
from lungtexture.cli import main
from lungtexture.errors import Cancelled
from lungtexture.scan.scan import Scan

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(lungtexture.__file__).parents[1]), "OMP_NUM_THREADS": "1"}
ONLY_PATTERNS = "--no-lobes", "--no-search"


def run_batch(inputs, out, options=None, *arguments, **named):
    options = replace(options or BatchOptions(), lobes=False, search=False)
    return run.run_batch(inputs, out, options, *arguments, **named)


@pytest.fixture(scope="module")
def thin(phantom):
    return strided(Scan(phantom.scan.voxels[50:62], phantom.scan.affine), (4, 1, 1))


@pytest.fixture(scope="module")
def eight_scans(phantom, tmp_path_factory):
    """Different scans, all of one name."""
    folder = tmp_path_factory.mktemp("cohort")
    for number in range(8):
        scan = Scan(phantom.scan.voxels[40 + 3 * number :][:2], phantom.scan.affine)
        write_volume(scan, folder / f"patient {number}" / "ct.nrrd")
    return folder


@pytest.fixture(scope="module")
def local_run(eight_scans, engine, tmp_path_factory):
    return run_batch([eight_scans], tmp_path_factory.mktemp("local"), engine=engine)


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def start(stack, *arguments):
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], env=ENVIRONMENT, stderr=subprocess.DEVNULL)
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_patients_folder_gives_its_axial_series_and_lists_the_rest(phantom, thin, engine, tmp_path):
    study = {"StudyInstanceUID": "1.2.3"}
    patient = tmp_path / "Müller Erika"
    write_series(ct_slices(thin, SeriesDescription="=Thorax", **study), patient / "a")
    write_series(ct_slices(thin, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **study)[:1], patient / "b")
    coronal = reoriented(Scan(phantom.scan.voxels[:, 100:104], phantom.scan.affine), (1, 0, 2), (1, 1, 1))
    write_series(ct_slices(coronal, **study), patient / "c")
    write_series(ct_slices(thin, Modality="SR", SOPClassUID=uid.XRayRadiationDoseSRStorage, **study)[:1], patient / "d")
    outcome = run_batch([patient], patient / "results", BatchOptions(("dicom",)), engine=engine)
    (row,) = rows_of(outcome.table)
    assert (row["input"], row["status"], row["error"]) == (str(patient / "a"), "ok", "")
    assert "Erika" not in row["output"]
    summary = json.loads((patient / "results" / row["output"] / "summary.json").read_bytes())
    assert float(row["abnormal_percent"]) == pytest.approx(
        100 - summary["regions"]["whole"]["percent"]["normal"], abs=1e-3
    )
    assert "seg.dcm" in summary["files"]
    skipped = rows_of(patient / "results" / "skipped.csv")
    assert sorted(row["reason"].split()[1] for row in skipped) == ["dose", "reformat", "scout"]

    files = list((patient / "a").iterdir())
    again = run_batch([patient, files, *files], patient / "results", engine=engine)
    assert (len(again.rows), again.reused, len(again.skipped)) == (1, 1, 3)


def test_bad_cases_are_failed_rows_and_the_run_goes_on(thin, engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_volume(Scan(thin.voxels + 1024, thin.affine), Path("=offset.nrrd"))
    write_volume(thin, Path("good.nrrd"))
    Path("cut.nrrd").write_bytes(Path("good.nrrd").read_bytes()[:5000])
    Path("empty").mkdir()
    outcome = run_batch(["=offset.nrrd", "cut.nrrd", "good.nrrd", "empty", "gone"], "out", engine=engine)
    expected = {
        "'=offset.nrrd": "plus 1024",
        "cut.nrrd": "truncated",
        "good.nrrd": "",
        "empty": "no CT",
        "gone": "not found",
    }
    rows = rows_of(outcome.table)
    assert [row["input"] for row in rows] == list(expected)
    for row, reason in zip(rows, expected.values(), strict=True):
        assert reason in row["error"]
        assert (row["status"], bool(row["output"])) == (("failed", False) if reason else ("ok", True))
    assert outcome.failed == 4


def test_a_folder_that_may_not_be_read_is_a_failed_row(eight_scans, engine, tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if "patient" in str(path) and "patient 0" not in str(path):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    outcome = run_batch(str(eight_scans), tmp_path, engine=engine)
    assert (len(outcome.rows), outcome.failed) == (8, 7)
    assert "access rights" in outcome.rows[-1]["error"]


def test_inputs_of_one_name_do_not_collide(local_run):
    rows = rows_of(local_run.table)
    assert len({row["output"] for row in rows}) == len({row["lung_ml"] for row in rows}) == 8


def test_a_second_run_does_only_what_is_missing_or_out_of_date(eight_scans, engine, tmp_path):
    inputs = [shutil.copy(path, tmp_path / f"{n}.nrrd") for n, path in enumerate(sorted(eight_scans.glob("*/*"))[:4])]
    first = run_batch(inputs, tmp_path / "out", engine=engine)
    folders = [tmp_path / "out" / row["output"] for row in first.rows]
    (folders[0] / "summary.json").unlink()
    (folders[1] / "lungs.nrrd").write_bytes(b"NRRD")
    shutil.copy(inputs[3], inputs[2])
    second = run_batch(inputs, tmp_path / "out", engine=engine)
    assert second.reused == 1
    assert [row["lung_ml"] for row in second.rows] == [first.rows[n]["lung_ml"] for n in (0, 1, 3, 3)]
    assert run_batch(inputs[:1], tmp_path / "out", BatchOptions(("findings",)), engine=engine).reused == 0


def test_cancel_keeps_and_lists_what_is_finished(eight_scans, engine, tmp_path):
    seen = []

    def progress(state):
        assert threading.current_thread() is threading.main_thread()
        seen.append(state)
        if state.done >= 2:
            raise Cancelled

    with pytest.raises(Cancelled):
        run_batch([eight_scans], tmp_path, progress=progress, engine=engine)
    assert 2 <= len(rows_of(tmp_path / "cohort.csv")) == len(list(tmp_path.glob("*/summary.json"))) < 8
    assert seen[-1].total == 8
    assert seen[-1].seconds_left > 0


def test_the_next_scan_is_read_while_this_one_is_analysed(eight_scans, engine, tmp_path, monkeypatch):
    reads, read_source, analyze = threading.Semaphore(0), local.read_source, engine.analyze

    def counted(source):
        reads.release()
        return read_source(source)

    def after_two_reads(scan, progress):
        monkeypatch.setattr(engine, "analyze", analyze)
        assert all(reads.acquire(timeout=60) for _ in range(2))
        return analyze(scan, progress)

    monkeypatch.setattr(local, "read_source", counted)
    monkeypatch.setattr(engine, "analyze", after_two_reads)
    assert run_batch(sorted(eight_scans.iterdir())[:2], tmp_path, engine=engine).failed == 0


def test_a_killed_run_is_finished_by_the_next(eight_scans, local_run, engine, tmp_path):
    with ExitStack() as stack:
        start(stack, "lungtexture", "batch", eight_scans, "--out", tmp_path, "--device", "cpu", *ONLY_PATTERNS)
        wait_until(lambda: any(tmp_path.glob("scan-*/summary.json")))
    outcome = run_batch([eight_scans], tmp_path, engine=engine)
    assert outcome.reused >= 1
    assert outcome.table.read_bytes() == local_run.table.read_bytes()


def test_dask_with_a_worker_killed_midway_equals_a_local_run(eight_scans, local_run, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    with ExitStack() as stack:
        card = tmp_path / "scheduler.json"
        start(stack, "distributed.cli.dask_scheduler", *loopback, "--port", 0, "--scheduler-file", card)
        wait_until(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
        address = json.loads(card.read_text())["address"]
        options = (*loopback, "--no-nanny", "--nthreads", 1, "--local-directory", tmp_path)
        workers = [start(stack, "distributed.cli.dask_worker", address, *options) for _ in range(2)]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)

        def progress(state):
            if 0 < state.done < state.total:
                workers[0].kill()

        outcome = run_batch([eight_scans], tmp_path / "out", BatchOptions(device="cpu"), progress, scheduler=address)
        assert workers[0].poll() is not None
    assert outcome.table.read_bytes() == local_run.table.read_bytes()
    for row in outcome.rows:
        ours, theirs = (run.table.parent / row["output"] / "patterns.nrrd" for run in (outcome, local_run))
        assert ours.read_bytes() == theirs.read_bytes()


def test_a_batch_whose_last_dask_worker_has_died_says_so_and_ends(eight_scans, tmp_path, monkeypatch, capsys):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_LOST_WORKERS_SECONDS", 0.5)
    # The worker has none of the resource, so it never starts a scan.
    with (
        distributed.LocalCluster(
            n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
        ) as machines,
        pytest.importorskip("dask").annotate(resources={"absent": 1}),
    ):
        report = cluster.Cohort.report

        def report_and_end_the_worker(*arguments, **options):
            report(*arguments, **options)
            machines.scale(0)

        monkeypatch.setattr(cluster.Cohort, "report", report_and_end_the_worker)
        assert main(["batch", str(eight_scans), "--out", str(tmp_path), "--scheduler", machines.scheduler_address]) == 1
    printed = capsys.readouterr().err
    assert printed.count("no Dask worker is left") == 1 and "has lost its last worker" in printed


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_folders_named_in_latin_1(thin, engine, tmp_path):
    write_volume(Scan(thin.voxels[:1], thin.affine), tmp_path / "plain" / "ct.nrrd")
    folder = (tmp_path / "plain").rename(tmp_path / "M\udcfcller")
    outcome = run_batch([folder], tmp_path / "r\udce9sultats", engine=engine)
    (row,) = rows_of(outcome.table)
    assert (row["status"], Path(row["input"]).parent.name) == ("ok", "Müller")
