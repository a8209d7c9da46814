"""The options that all recipes of `lungtexture train` and `lungtexture evaluate` share."""

import logging
from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path
from typing import Any

from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import bundled_model, model_file

_POSITIVE = ("steps", "minutes", "rate")


def recipe_parser(subparsers: Any, name: str, function: str, summary: str, data: str) -> ArgumentParser:
    """`function` is a dotted name below this package, imported only when it runs, since it needs torch."""

    def run(arguments: Namespace) -> int:
        if any(limit is not None and not limit > 0 for limit in map(vars(arguments).get, _POSITIVE)):
            raise LungTextureError("The steps, minutes and rate of training must be above 0.")
        if "hold_out" in arguments and arguments.out.suffix != ".pt":
            raise LungTextureError(f"A model's file name ends in .pt, which {arguments.out.name} does not.")
        logging.basicConfig(level=logging.INFO, format="%(message)s")
        module, _, attribute = function.rpartition(".")
        getattr(import_module(f"lungtexture.training.{module}"), attribute)(arguments)
        return 0

    parser: ArgumentParser = subparsers.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run, recipe=name)
    parser.add_argument("data", type=Path, nargs="+", metavar="DATA", help=data)
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    return parser


def add_fitting(parser: ArgumentParser) -> None:
    parser.add_argument("--steps", type=int, help="the number of training steps")
    parser.add_argument("--work", type=Path, metavar="DIR", help="keep the prepared data here, for the next run")


def add_training(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL.pt", help="the model to write")
    parser.add_argument("--hold-out", type=int, metavar="FOLD", help="leave out this fold, for evaluation")
    parser.add_argument("--seed", type=int, default=0)
    add_fitting(parser)


def add_start(parser: ArgumentParser, task: str) -> None:
    parser.add_argument(
        "--start-from",
        type=lambda name: bundled_model(task) if name == "bundled" else Path(name),
        metavar="MODEL",
        help="a model file, or 'bundled' for the shipped model",
    )


def add_scoring(parser: ArgumentParser, task: str) -> None:
    parser.add_argument(
        "--model",
        type=model_file,
        nargs="+",
        default=[bundled_model(task)],
        help="one model, or one for each held-out fold (default: the shipped model)",
    )
    parser.add_argument("--record", type=Path, metavar="MODEL", help="write the figures into this model's manifest")
