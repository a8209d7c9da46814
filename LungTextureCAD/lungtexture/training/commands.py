"""`lungtexture train` and `lungtexture evaluate`."""

from typing import Any

from lungtexture.training.follow_up import commands as follow_up
from lungtexture.training.lobes import commands as lobes
from lungtexture.training.nodules import commands as nodules
from lungtexture.training.patterns import commands as patterns
from lungtexture.training.search import commands as search


def add_commands(subparsers: Any) -> None:
    train = subparsers.add_parser("train", help="train a model").add_subparsers(required=True, metavar="RECIPE")
    evaluate = subparsers.add_parser("evaluate", help="score models").add_subparsers(required=True, metavar="TASK")
    for recipes in (patterns, nodules, lobes, search):
        recipes.add_train_parsers(train)
        recipes.add_evaluate_parsers(evaluate)
    follow_up.add_evaluate_parsers(evaluate)
