"""The lobe recipe of `lungtexture train` and `lungtexture evaluate`. Building the parsers imports no torch."""

from typing import Any

from lungtexture.training.options import add_scoring, add_start, add_training, recipe_parser

DATA = "folders with a cases.csv and each case's <id>.lobes.nrrd"


def add_train_parsers(subparsers: Any) -> None:
    summary = "the lobe model: fissures from the lungs' shape"
    parser = recipe_parser(subparsers, "lobes", "lobes.recipe.train_lobes", summary, DATA)
    add_training(parser)
    add_start(parser, "lobes")


def add_evaluate_parsers(subparsers: Any) -> None:
    summary = "score lobe models by shape alone, and with the image where a case has an <id>.ct.nrrd"
    add_scoring(recipe_parser(subparsers, "lobes", "lobes.evaluate.evaluate_lobes", summary, DATA), "lobes")
