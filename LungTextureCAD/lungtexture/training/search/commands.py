"""The search's recipes of `lungtexture train` and `lungtexture evaluate`. Building the parsers imports no torch."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from lungtexture.training.options import add_scoring, add_start, recipe_parser

_DATA = "folders of nodule cases, and the folders that hold the whole series"


def add_train_parsers(subparsers: Any) -> None:
    parser = recipe_parser(subparsers, "search", "search.runs.train_search", "the search for nodules", _DATA)
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL.pt", help="the model to write")
    parser.add_argument(
        "--scans", nargs="+", required=True, metavar="SERIES", help="whole scans below DATA to learn from, by name"
    )
    parser.add_argument(
        "--tuning-scans", nargs="+", default=[], metavar="SERIES", help="others, which only set the threshold"
    )
    _add_findings(parser)
    parser.add_argument("--hold-out", type=int, metavar="FOLD", help="leave out this fold's cases, for evaluation")
    parser.add_argument(
        "--leave-out", type=Path, nargs="+", default=[], metavar="CSV", help="and those of these tables' patients"
    )
    parser.add_argument("--finder-steps", type=int, help="the first pass's training steps; 0 keeps --start-from's")
    parser.add_argument("--steps", type=int, help="the second pass's training steps")
    parser.add_argument("--seed", type=int, default=0)
    add_start(parser, "search")


def add_evaluate_parsers(subparsers: Any) -> None:
    summary = "score search models by LUNA16's rules"
    parser = recipe_parser(subparsers, "search", "search.evaluate.evaluate_search", summary, _DATA)
    _add_findings(parser)
    parser.add_argument(
        "--diffuse", nargs="+", default=[], metavar="SERIES", help="scans with diffuse disease and no nodule"
    )
    add_scoring(parser, "search")


def _add_findings(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--findings",
        type=Path,
        nargs="+",
        default=[],
        metavar="CSV",
        help="what lies in the whole series: series, l, p, s, diameter_mm, and role (nodule, lesion or ignored)",
    )
