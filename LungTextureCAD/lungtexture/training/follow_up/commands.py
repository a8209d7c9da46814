"""`lungtexture evaluate follow-up`. Building the parser imports no torch."""

from pathlib import Path
from typing import Any

from lungtexture.training.options import recipe_parser


def add_evaluate_parsers(subparsers: Any) -> None:
    parser = recipe_parser(
        subparsers,
        "follow-up",
        "follow_up.evaluate.evaluate_follow_up",
        "score the comparison on simulated repeat scans, and on real pairs",
        "chest CTs to scan again in simulation",
    )
    parser.add_argument(
        "--nodules",
        type=Path,
        nargs="+",
        default=[],
        metavar="CSV",
        help="points tables of the CTs' own nodules, whose column `series` has a CT's file or folder name",
    )
    parser.add_argument("--repeats", type=int, default=1, help="simulated scans of each CT (default: 1)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--pair",
        type=Path,
        nargs=2,
        action="append",
        default=[],
        metavar=("CT", "PRIOR"),
        help="two real studies, whose nodules are matched; may be given several times",
    )
    parser.add_argument(
        "--landmarks",
        type=Path,
        nargs=4,
        metavar=("CT", "PRIOR", "POINTS", "PRIOR_POINTS"),
        help="two real studies with corresponding points, in elastix's text format",
    )
