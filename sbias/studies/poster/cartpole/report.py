"""The words, tables and figures of the CartPole report."""

from collections.abc import Callable, Sequence

from sbias.core import views
from sbias.core.findings import Curves
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, select
from sbias.reporting.tables import Table
from sbias.rl.environment import DOTS, STEP_LIMIT
from sbias.rl.trials import VALIDATION_DOTS
from sbias.studies.poster.cartpole.animation import episode_gif
from sbias.studies.poster.cartpole.claims import return_row
from sbias.studies.poster.episodes import SELECTIONS, on_return_scale
from sbias.training.jobs import Outcome, by_cell

_ARMS = {
    "unbiased": "trained and validated with a random dot",
    "biased": "trained and validated with the dot on the side of the best push",
    "diversity": "the same, with the diversity loss",
    "unbiased_checkpoint": "trained like biased, but its checkpoint is chosen with a random dot",
}
_HEADS = {
    "all": "All heads",
    "unbiased_subset": "Best subset, unbiased episodes",
    "unbiased_head": "Best head, unbiased episodes",
    "biased_subset": "Best subset, biased episodes",
    "biased_head": "Best head, biased episodes",
    "random_head": "A random head",
}


def _distinct(arms: Sequence[str], selection: str) -> list[str]:
    """At the end of training, unbiased_checkpoint is the biased agent."""
    repeats = selection == "last" and "biased" in arms
    return [arm for arm in arms if not (repeats and arm == "unbiased_checkpoint")]


def summary(arms: Sequence[str], rows: list[Row]) -> str:
    return f"Returns are out of {STEP_LIMIT}. " + " ".join(
        f"The {arm} agent scores {return_row(rows, 'val', arm, 'biased').text()} when the dot "
        f"shows the best push, and {return_row(rows, 'val', arm, 'random').text()} when it is "
        "random."
        for arm in arms[:2]
    )


def tables(arms: Sequence[str], rows: list[Row]) -> list[Table]:
    agents = {
        f"{arm}, {selection}": {"arm": arm, "selection": selection}
        for selection in SELECTIONS
        for arm in _distinct(arms, selection)
    }

    def under(dot: str, metric: str = "return", heads: str = "all") -> dict[str, str]:
        return {"metric": metric, "dot": dot, "heads": heads}

    returns = views.rows_table(
        f"Test return under each dot, of {STEP_LIMIT}",
        rows,
        agents,
        {dot: under(dot) for dot in DOTS},
        "val: the first checkpoint with the best validation return. last: the end of training.",
        "Agent",
    )
    following = views.rows_table(
        "How often the push follows the dot",
        rows,
        agents,
        {d: under(d, "follow_rate") for d in DOTS[:3]}
        | {"flip rate": under("random", "flip_rate")},
        "Ignoring a random dot gives 50%; any good agent often agrees with a biased one. The flip "
        "rate is how often moving only the random dot changes the push.",
        "Agent",
    )
    cured = {
        label: cell for label, cell in agents.items() if cell["arm"] in ("biased", "diversity")
    }
    if not (cured and select(rows, heads="random_head")):
        return [returns, following]
    heads = views.rows_table(
        "Test return with a random dot, by the heads kept",
        rows,
        {label: under("random", heads=name) for name, label in _HEADS.items()},
        cured,
        "A random head is the mean over all single heads.",
        "Heads",
    )
    return [returns, following, heads]


def sections(
    outcomes: list[Outcome],
    rows: list[Row],
    curves_of: Callable[[Outcome], Curves],
    dot_radius: float,
) -> list[Section]:
    runs = {seeds[0].cell["arm"]: seeds for seeds in by_cell(outcomes)}
    arms = list(runs)
    episodes = [
        Picture(
            f"episode_{arm}",
            f"An episode of the {arm} agent",
            f"Seed {run.seed}, chosen at update {curves_of(run).x[run.record.chosen_round]:,}: "
            "its first test episode under each dot.",
            episode_gif(run.record.chosen, dot_radius),
            main=arm in ("unbiased", "biased"),
        )
        for arm, (run, *_) in runs.items()
    ]
    return [
        Section(
            "Each agent under each dot",
            " ".join(f"{arm}: {_ARMS[arm]}." for arm in arms)
            + " Arms share their seeds, initial weights, exploration draws and test episodes.",
            [_returns(arms, rows), _curves(runs, curves_of)],
        ),
        *([_selection(arms, rows)] if select(rows, heads="random_head") else []),
        Section(
            "Episodes",
            "The camera follows the cart, and the grey track slides beneath it. The agents see "
            "the same scene at an eighth of this resolution.",
            episodes,
        ),
    ]


def _returns(arms: list[str], rows: list[Row]) -> Picture:
    panels = {
        title.capitalize(): {
            f"dot {dot}": {
                arm: return_row(rows, selection, arm, dot) for arm in _distinct(arms, selection)
            }
            for dot in DOTS
        }
        for selection, title in SELECTIONS.items()
    }
    figure = on_return_scale(figures.interval_plot(panels, "Test return"), "x")
    caption = "Means with 95% intervals, and a point per seed."
    return Picture("returns", "Test return under each dot", caption, figure, main=True)


def _curves(runs: dict[str, list[Outcome]], curves_of: Callable[[Outcome], Curves]) -> Picture:
    panels = {
        f"{arm} agent": {
            f"{dot} dot": views.seed_curve(curves_of, runs[arm], "val", f"{dot}_dot_return")
            for dot in VALIDATION_DOTS
        }
        for arm in _distinct(list(runs), "last")
    }
    figure = on_return_scale(
        figures.curve_panels(panels, "Update", "Return", percent=False, show_seeds=True), "y"
    )
    caption = "Greedy play on validation episodes: means with 95% intervals, and a line per seed."
    return Picture("curves", "Return during training", caption, figure, main=True)


def _selection(arms: list[str], rows: list[Row]) -> Section:
    panels = {
        title.capitalize(): {
            label: {
                arm: return_row(rows, selection, arm, "random", heads)
                for arm in _distinct(arms, "last")
            }
            for heads, label in _HEADS.items()
        }
        for selection, title in SELECTIONS.items()
    }
    figure = on_return_scale(figures.interval_plot(panels, "Test return with a random dot"), "x")
    caption = "A cured agent would reach the unbiased agent's return with all heads."
    return Section(
        "Head selection",
        "Heads of the last layer are masked after training, and chosen by return on validation "
        "episodes: unbiased ones have a random dot.",
        [Picture("heads", "Return by the heads kept", caption, figure, main=True)],
    )
