"""The command line. Each command imports what it needs when it runs, so that help and mistakes answer at once."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from lungtexture import __version__
from lungtexture.errors import LungTextureError
from lungtexture.export.extras import EXTRAS
from lungtexture.models.tasks import LOBE_TASK, NODULE_TASK, PATTERN_TASK, SEARCH_TASK, Task
from lungtexture.nodules.fleischner import RISKS
from lungtexture.nodules.guidelines import GUIDELINE_TITLES
from lungtexture.nodules.marks import INCOMPLETE_REASONS, SEXES
from lungtexture.patterns.uip import UIP_CATEGORIES
from lungtexture.training.commands import add_commands

FAILED, INTERRUPTED = 1, 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A console that lacks a letter must not fail a finished run.
    try:
        return int(options.run(options))
    except LungTextureError as error:
        print(f"lungtexture: {error}", file=sys.stderr)
    except MemoryError:
        print("lungtexture: There is not enough memory. Close other programs, or crop the scan.", file=sys.stderr)
    except KeyboardInterrupt:
        print("lungtexture: Interrupted. Finished results are kept.", file=sys.stderr)
        return INTERRUPTED
    return FAILED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lungtexture",
        description="Lung patterns and nodule texture on chest CT. Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"lungtexture {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_analyze(_command(commands, "analyze", "read one CT: its patterns, lobes and nodules, and their change"))
    _add_nodules(_command(commands, "nodules", "read the nodules of a table of points, in any number of CTs"))
    _add_batch(_command(commands, "batch", "analyse a cohort; run again, it does only what is missing"))
    add_commands(commands)
    return parser


def _command(commands: argparse._SubParsersAction, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=lambda options: import_module(f"lungtexture.commands.{name}").run(options))
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="auto takes a GPU that works")
    return parser


def _add_analyze(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ct", type=Path, metavar="CT", help="a DICOM folder, or an NRRD, NIfTI or MetaImage file")
    parser.add_argument(
        "--series", metavar="N", help="which of a folder's CT series: its number in the list, or its UID"
    )
    parser.add_argument("--nodules", type=Path, metavar="POINTS", help="a table with l,p,s or r,a,s, or a .mrk.json")
    _add_result_options(parser)
    _add_nodule_options(parser)
    _add_prior_options(parser)
    _add_report_options(parser)
    group = parser.add_argument_group("corrections")
    group.add_argument(
        "--proposals", type=Path, metavar="CSV", help="candidates.csv, with accepted or rejected under status"
    )
    group.add_argument("--corrected", type=Path, metavar="MAP", help="an edited patterns.nrrd, in place of the model's")
    group.add_argument(
        "--corrected-honeycombing", type=Path, metavar="MAP", help="an edited honeycombing.nrrd; it counts as fibrosis"
    )
    group.add_argument("--corrected-lungs", type=Path, metavar="MAP", help="an edited lungs.nrrd; it takes lung away")
    group.add_argument("--corrected-lobes", type=Path, metavar="MAP", help="an edited lobes.nrrd")
    group.add_argument(
        "--slice-labels", type=Path, metavar="CSV", help="a table of s_mm,label, such as an edited slices.csv"
    )
    group.add_argument(
        "--training-case", type=Path, metavar="DIR", help="also save the scan and its labels for training"
    )
    group.add_argument("--patient", metavar="CODE", help="keeps one patient's training cases in one fold")


def _add_nodules(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("points", type=Path, metavar="POINTS", help="a table with image, and l,p,s or r,a,s")
    parser.add_argument("--out", type=Path, required=True, metavar="RESULT.csv", help="the table, with columns added")
    parser.add_argument("--image", type=Path, metavar="CT", help="the CT of a table that has no image column")
    parser.add_argument("--lobes", action="store_true", help="also map each scan's lungs, to name each nodule's lobe")
    _add_model_option(parser, LOBE_TASK)
    _add_nodule_options(parser)


def _add_batch(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="files and folder trees")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers see the same files")
    _add_result_options(parser)
    _add_model_option(parser, NODULE_TASK)


def _add_result_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument("--no-lobes", action="store_false", dest="lobes", help="leave the lobes out")
    parser.add_argument("--no-search", action="store_false", dest="search", help="propose no nodules")
    for task in (PATTERN_TASK, LOBE_TASK, SEARCH_TASK):
        _add_model_option(parser, task)
    group = parser.add_argument_group("exports")
    for extra, content in EXTRAS.items():
        group.add_argument(f"--{extra}", action="append_const", const=extra, dest="extras", help=f"write {content}")
    parser.set_defaults(extras=[])


def _add_nodule_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("nodules")
    _add_model_option(group, NODULE_TASK)
    group.add_argument("--guideline", choices=tuple(GUIDELINE_TITLES), help="suggest a category or a follow-up")
    group.add_argument("--risk", choices=RISKS, help="the patient's risk, for Fleischner")
    group.add_argument("--force", action="store_true", help="give a texture even where the model sees no nodule")
    group = parser.add_argument_group("what the reader says of the scan")
    group.add_argument("--clear", action="store_true", help="searched, and no nodule found: Lung-RADS 1")
    reasons = "; ".join(f"{key}: {reason}" for key, reason in INCOMPLETE_REASONS.items())
    group.add_argument("--incomplete", choices=tuple(INCOMPLETE_REASONS), help=f"Lung-RADS 0. {reasons}")
    group.add_argument("--other-finding", default="", metavar="TEXT", help="a significant one: Lung-RADS's S")
    group = parser.add_argument_group("the patient, for the Brock risk")
    group.add_argument("--age", type=float, metavar="YEARS")
    group.add_argument("--sex", choices=SEXES)
    group.add_argument("--family-history", choices=("yes", "no"), help="of lung cancer")
    group.add_argument("--emphysema", choices=("yes", "no"), help="as the reader sees it")


def _add_prior_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("comparison with a prior scan")
    group.add_argument("--prior", type=Path, metavar="CT", help="the earlier scan; writes changes.csv")
    group.add_argument("--prior-series", metavar="N", help="as --series")
    group.add_argument("--prior-nodules", type=Path, metavar="POINTS", help="as --nodules")
    group.add_argument(
        "--prior-results", type=Path, metavar="DIR", help="the prior's result folder, which keeps its corrections"
    )
    group.add_argument("--days", type=int, metavar="N", help="between the scans, where they have no dates")
    group.add_argument(
        "--same-patient", action="store_true", help="compare although the IDs, the lungs or the dates speak against it"
    )
    group.add_argument(
        "--match",
        action="append",
        default=[],
        metavar="NAME=PRIOR_NAME",
        help="these two are one nodule; NAME= is new, and =PRIOR_NAME is gone; repeatable",
    )


def _add_report_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what the reader adds to the report")
    group.add_argument("--uip", choices=tuple(UIP_CATEGORIES), help="the UIP category")
    group.add_argument("--comment", default="", metavar="TEXT")
    group.add_argument("--reader", default="", metavar="NAME")
    group.add_argument(
        "--key-image", type=int, action="append", default=[], metavar="NUMBER", help="a DICOM image to show; repeatable"
    )
    group.add_argument(
        "--key-slice", type=float, action="append", default=[], metavar="S", help="the same by a slice's S in mm"
    )


def _add_model_option(parser: argparse._ActionsContainer, task: Task) -> None:
    choices = "a model from a source that you trust"
    if task is NODULE_TASK:
        choices += ", or 'paper' for the nodule paper's network"
    parser.add_argument(task.option, type=Path, metavar="MODEL.pt", help=choices)
