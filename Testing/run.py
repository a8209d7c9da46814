"""Set up what is missing (system libraries, and a virtual environment in .venv), then run a task in it.

Needs only Python 3.11 or newer. Arguments that a task does not know go on to its program.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
SOURCES = os.pathsep.join(str(ROOT / folder) for folder in ("LungTextureCAD", "Testing"))
TORCH = "torch==2.13.0"
LUNGMASK = "lungmask==0.2.22"
HOST_PACKAGES = ["fonts-dejavu-core", "libdbus-1-3", "libegl1", "libfontconfig1", "libgl1", "libosmesa6"]
HOST_PACKAGES += ["libxkbcommon0"]
TEST_PACKAGES = ["dicom3tools"]


def run(*command, **options):
    print("+", *command, flush=True)
    subprocess.run([str(part) for part in command], check=True, **options)


def run_module(*arguments):
    """The engine is on the path but not installed, as in Slicer."""
    run(PYTHON, "-m", *arguments, env={**os.environ, "PYTHONPATH": SOURCES})


def install_system_packages(names):
    """On Debian and Ubuntu; elsewhere these are the user's to provide."""
    if not shutil.which("apt-get") or subprocess.run(["dpkg", "--status", *names], capture_output=True).returncode == 0:
        return
    apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
    run(*apt, "update", "--quiet")
    run(*apt, "install", "--quiet", "--yes", "--no-install-recommends", *names)


def pip_install(*requirements):
    run(PYTHON, "-m", "pip", "install", "--quiet", *requirements)


def set_up(extras, system_packages):
    install_system_packages(system_packages)
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    optional = [requirement for extra in extras for requirement in project["optional-dependencies"][extra]]
    pip_install(TORCH, *project["dependencies"], *optional)


def demo(options, rest):
    """Analyse the phantom or a CT through the panel, and leave a picture and the result files in demo/."""
    set_up(["host"], HOST_PACKAGES)
    run_module("host.demo", *rest)


def test(options, rest):
    """Run ruff, mypy and pytest; with --slicer, the self-tests in that application too."""
    set_up(["dask", "host", "imagenet", "test"], HOST_PACKAGES + TEST_PACKAGES)
    run(PYTHON, "-m", "ruff", "check", cwd=ROOT)
    run(PYTHON, "-m", "mypy", cwd=ROOT)
    in_two = ["--numprocesses=2", "--dist=loadfile"]
    run(PYTHON, "-m", "pytest", *in_two, *rest, cwd=ROOT, env={"OMP_NUM_THREADS": "1", **os.environ})
    if options.slicer:
        module = ["--additional-module-paths", ROOT / "LungTextureCAD"]
        run(
            options.slicer, "--no-splash", "--testing", *module, "--python-code", "slicer.selfTests['LungTextureCAD']()"
        )


def benchmark(options, rest):
    """Time the engine, the panel, the console and the command line beside two published networks."""
    set_up(["host", "test"], HOST_PACKAGES)
    pip_install("--no-deps", LUNGMASK)
    run_module("benchmarks", *rest)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    tasks = parser.add_subparsers(required=True)
    for task in (demo, test, benchmark):
        task_parser = tasks.add_parser(task.__name__, help=task.__doc__, add_help=task is test)
        task_parser.set_defaults(task=task)
        if task is test:
            task_parser.add_argument("--slicer", metavar="PATH", help="a Slicer application that has torch installed")
    options, rest = parser.parse_known_args()
    try:
        options.task(options, rest)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)


if __name__ == "__main__":
    main()
