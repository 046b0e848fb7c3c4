"""The report on the search."""

from collections.abc import Mapping

from sbias.core.builders import Column, Query, View
from sbias.core.findings import Findings
from sbias.reporting.page import Section
from sbias.studies.poster.cartpole_search.claims import RULE, choice, qualifies, shortfall
from sbias.studies.poster.episodes import Setting, on_return_scale, return_curve, returns

_BIASED = {"arm": "biased", "selection": "val"}
_BIASED_AGENT: dict[str, Column] = {
    "Biased agent, biased dot": _BIASED | returns("biased"),
    "Random dot": _BIASED | returns("random"),
    "Random dot, last": _BIASED | returns("random") | {"selection": "last"},
}
_CURVES = {
    f"{arm} agent, {dot} dot": {"arm": arm, **return_curve(dot)}
    for arm, dot in (("unbiased", "random"), ("biased", "random"), ("biased", "biased"))
}


def findings(
    view: View, settings: Mapping[str, Setting], weights: Mapping[str, Setting]
) -> Findings:
    def lines(named: Mapping[str, Setting]) -> dict[str, Query]:
        return {label: setting._asdict() for label, setting in named.items()}

    centre = ", ".join(f"{key} = {value:g}" for key, value in settings["centre"]._asdict().items())
    tried = view.table(
        "Test return in every setting tried",
        "Setting",
        lines(settings),
        {
            "Unbiased agent": {"arm": "unbiased", "selection": "val", **returns("random")},
            **_BIASED_AGENT,
            "Shortfall": lambda line: shortfall(view.rows, Setting(**line)).text(),
            "Qualifies": lambda line: "yes" if qualifies(view.rows, Setting(**line)) else "no",
        },
        f"Each setting changes one value of the centre, which is {centre}. {RULE}",
    )
    over_training = {"arm": "biased", "metric": "curve_return", "split": "val"}
    by_weight = view.table(
        "The diversity weight, in the centre setting",
        "Weight",
        lines(weights),
        {**_BIASED_AGENT, "Random dot, mean over training": over_training},
        "The last column is a validation return, and chooses the weight.",
    )
    picture = view.curves(
        "settings",
        "Validation return in each setting",
        "The gap between the two agents under a random dot measures the shortcut.",
        panels=lines(settings),
        lines=_CURVES,
        axes=("Update", "Return"),
        percent=False,
    )
    summary = choice(view.rows, settings, weights)
    tables = [tried, by_weight] if len(weights) > 1 else [tried]
    sections = [Section("Every setting", RULE, [on_return_scale(picture, "y")])]
    notes = [
        " ".join(summary.split()),
        "This search judges no claim. The study cartpole does, on other seeds.",
    ]
    return Findings(summary, view.rows, [], tables, sections, notes)
