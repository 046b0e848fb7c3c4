"""The tables and figure of the search."""

from collections.abc import Callable, Mapping

from sbias.core import views
from sbias.core.findings import Curves
from sbias.reporting import figures
from sbias.reporting.page import Picture
from sbias.reporting.results import Row
from sbias.reporting.tables import Table
from sbias.studies.poster.cartpole_search.claims import (
    RULE,
    cell_of,
    over_training,
    qualifies,
    return_row,
    shortfall,
)
from sbias.studies.poster.episodes import Setting, on_return_scale
from sbias.training.jobs import Outcome, matching


def tables(
    rows: list[Row], settings: Mapping[str, Setting], weights: Mapping[str, Setting]
) -> list[Table]:
    def biased(setting: Setting) -> list[str]:
        columns = [("biased", "val"), ("random", "val"), ("random", "last")]
        return [return_row(rows, "biased", setting, *column).text() for column in columns]

    header = ["Biased agent, its dot", "Random dot", "Random dot, last"]
    centre = settings["centre"]._asdict()
    tried = Table(
        "Test return in every setting tried",
        ["Setting", "Unbiased agent", *header, "Shortfall", "Qualifies"],
        [
            [
                label,
                return_row(rows, "unbiased", setting, "random").text(),
                *biased(setting),
                shortfall(rows, setting).text(),
                "yes" if qualifies(rows, setting) else "no",
            ]
            for label, setting in settings.items()
        ],
        f"The centre is {', '.join(f'{k} = {v:g}' for k, v in centre.items())}. {RULE}",
    )
    by_weight = Table(
        "The diversity weight, at the centre",
        ["Weight", *header, "Random dot, over training"],
        [
            [label, *biased(setting), over_training(rows, "biased", setting).text()]
            for label, setting in weights.items()
        ],
        "The last column, a validation return, chooses the weight.",
    )
    return [tried, by_weight] if len(weights) > 1 else [tried]


def picture(
    curves_of: Callable[[Outcome], Curves], outcomes: list[Outcome], settings: Mapping[str, Setting]
) -> Picture:
    lines = (("unbiased", "random"), ("biased", "random"), ("biased", "biased"))
    panels = {
        label: {
            f"{arm} agent, {dot} dot": views.seed_curve(
                curves_of,
                matching(outcomes, **cell_of(arm, setting)),
                "val",
                f"{dot}_dot_return",
            )
            for arm, dot in lines
        }
        for label, setting in settings.items()
    }
    figure = on_return_scale(figures.curve_panels(panels, "Update", "Return", percent=False), "y")
    caption = "The shortcut is the gap between the two agents when the dot is random."
    return Picture("settings", "Validation return in each setting", caption, figure, main=True)
