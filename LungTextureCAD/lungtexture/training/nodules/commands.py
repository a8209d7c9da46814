"""The nodule recipes of `lungtexture train` and `lungtexture evaluate`. Building the parsers imports no torch."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from lungtexture.training.options import add_fitting, add_scoring, add_start, add_training, recipe_parser


def add_train_parsers(subparsers: Any) -> None:
    ours = _parser(subparsers, "nodules", "train_nodules", "the nodule model: outline, texture and no-nodule check")
    ours.add_argument("--minutes", type=float, help="end the outliner's training by this time")
    ours.add_argument("--rate", type=float, help="the outliner's peak learning rate")
    kept = ours.add_mutually_exclusive_group()
    kept.add_argument("--keep-outliner", action="store_true", help="of --start-from, and fit a new texture head")
    kept.add_argument("--keep-head", action="store_true", help="of --start-from, and train only its outliner on")
    ours.add_argument("--imagenet", type=Path, metavar="FILE", help="ResNet-18's .safetensors, to start the CNN from")
    ours.add_argument(
        "--presence-level",
        type=float,
        metavar="LOG_ODDS",
        help="added to the log odds of a dense nodule, so that fewer are turned away (default: as in --start-from)",
    )
    paper = _parser(subparsers, "nodule-paper", "train_nodule_paper", "the nodule paper's texture network")
    _add_recipe(paper)
    for parser in (ours, paper):
        add_training(parser)
        add_start(parser, "nodules")


def add_evaluate_parsers(subparsers: Any) -> None:
    ours = _parser(subparsers, "nodules", "evaluate_nodules", "score nodule models by clicks on labelled cases")
    add_scoring(ours, "nodules")
    paper = _parser(subparsers, "nodule-paper", "evaluate_nodule_paper", "cross-validate one of the paper's recipes")
    paper.add_argument(
        "--protocol",
        choices=("folds", "paper"),
        default="folds",
        help="the cases' patient folds (default), or the paper's 5 x 8 tests of 20 nodules a class",
    )
    _add_recipe(paper)
    add_fitting(paper)


def _parser(subparsers: Any, name: str, function: str, summary: str) -> ArgumentParser:
    parser = recipe_parser(
        subparsers, name, f"nodules.runs.{function}", summary, "folders of cases, or LIDC-IDRI downloads"
    )
    parser.add_argument("--marks", type=Path, metavar="CSV", help="where the cases' nodules lie in series below DATA")
    parser.add_argument("--clear", type=Path, nargs="+", default=[], metavar="CT", help="chest scans without nodules")
    return parser


def _add_recipe(parser: ArgumentParser) -> None:
    parser.add_argument("--planes", type=int, choices=(1, 3, 9), default=3, help="planes of the cube (default: 3)")
    parser.add_argument(
        "--averaged", action="store_true", help="2D: average the planes' scores, not join their features"
    )
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--cropped", action="store_true", help="crop to the outline (32 px), without context (64 px)")
    extent.add_argument("--scales", action="store_true", help="each plane at the scales 1/3, 2/3 and 1")
