"""The lobe recipe of `lungtexture train` and `lungtexture evaluate`. Building the parsers imports no torch."""

from typing import Any

from lungtexture.training.options import add_start, add_training, recipe_parser

DATA = "folders with a cases.csv and each case's <id>.lobes.nrrd"


def add_train_parsers(subparsers: Any) -> None:
    summary = "the lobe model: fissures from the lungs' shape"
    parser = recipe_parser(subparsers, "lobes", "lobes.recipe.train_lobes", summary, DATA)
    add_training(parser)
    add_start(parser, "lobes")
