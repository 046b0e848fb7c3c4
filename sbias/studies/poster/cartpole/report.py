"""The report on CartPole."""

import dataclasses

from sbias.core.builders import Labelled, View, by, cross, labelled, summary
from sbias.core.findings import Findings
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Claim, select
from sbias.reporting.tables import Table
from sbias.rl.environment import DOTS, STEP_LIMIT
from sbias.rl.trials import VALIDATION_DOTS
from sbias.studies.poster.cartpole.animation import episode_gif
from sbias.studies.poster.episodes import SELECTIONS, on_return_scale, return_curve, returns

_ARMS = {
    "unbiased": "trains and validates with a random dot",
    "biased": "trains and validates with a biased dot, which marks the best push",
    "diversity": "is the biased agent with the diversity loss",
    "unbiased_checkpoint": "trains with a biased dot, but chooses its checkpoint with a random one",
}
_HEADS = {
    "all": "All heads",
    "unbiased_subset": "Best subset, unbiased episodes",
    "unbiased_head": "Best head, unbiased episodes",
    "biased_subset": "Best subset, biased episodes",
    "biased_head": "Best head, biased episodes",
    "random_head": "A random head",
}
_CHECKPOINTS = by("selection", {key: title.capitalize() for key, title in SELECTIONS.items()})


def findings(view: View, claims: list[Claim], notes: list[str], dot_radius: float) -> Findings:
    arms = trained = labelled(view.cells)
    shown = view
    if "biased" in arms:  # unbiased_checkpoint trains as it does, and ends as the same agent
        trained = {name: cell for name, cell in arms.items() if name != "unbiased_checkpoint"}
        repeats = select(view.rows, selection="last", arm="unbiased_checkpoint")
        shown = dataclasses.replace(view, rows=[row for row in view.rows if row not in repeats])
    by_dot = shown.intervals(
        "returns",
        "Test return under each dot",
        "",
        panels=_CHECKPOINTS,
        lines={f"dot {dot}": returns(dot) for dot in DOTS},
        colours=arms,
        axis="Test return",
        marks={},
    )
    curves = view.curves(
        "curves",
        "Return during training",
        "Greedy play on validation episodes, with a thin line for each seed.",
        panels={f"{name} agent": cell for name, cell in trained.items()},
        lines={f"{dot} dot": return_curve(dot) for dot in VALIDATION_DOTS},
        axes=("Update", "Return"),
        percent=False,
        show_seeds=True,
    )
    sections = [
        Section(
            "Each agent under each dot",
            "".join(f"The {arm} agent {_ARMS[arm]}. " for arm in arms if arm in _ARMS)
            + "All share their seeds, initial weights, exploration and test episodes.",
            [on_return_scale(by_dot, "x"), on_return_scale(curves, "y")],
        ),
        *([_head_selection(view, trained)] if select(view.rows, heads="random_head") else []),
        Section(
            "Episodes",
            "The camera follows the cart, and the grey track slides beneath it. The agents see "
            "the same scene at an eighth of this resolution.",
            [_episode(view, name, arms, dot_radius) for name in arms],
        ),
    ]
    tables = _tables(view, arms, trained)
    return Findings(_summary(view, arms), view.rows, claims, tables, sections, notes)


def _summary(view: View, arms: Labelled) -> str:
    def sentence(name: str) -> str:
        biased, random = (
            view.mean(arms[name], returns(dot), {"selection": "val"})
            for dot in ("biased", "random")
        )
        return (
            f"The {name} agent scores {biased} of {STEP_LIMIT} when the dot marks the best push, "
            f"and {random} when the dot is random."
        )

    names = sorted(list(arms)[:2], key=lambda name: name != "biased")
    return summary(*map(sentence, names), "Checkpoints are chosen on validation episodes.")


def _tables(view: View, arms: Labelled, trained: Labelled) -> list[Table]:
    agents = cross(arms, by("selection", ["val"])) | cross(trained, by("selection", ["last"]))
    by_dot = view.table(
        f"Test return under each dot, out of {STEP_LIMIT}",
        "Agent",
        agents,
        {dot: returns(dot) for dot in DOTS},
        "val: the first checkpoint with the best validation return. last: the end of training.",
    )
    following = view.table(
        "How often the agent pushes towards the dot",
        "Agent",
        agents,
        {dot: returns(dot) | {"metric": "follow_rate"} for dot in DOTS[:3]}
        | {"flip rate": returns("random") | {"metric": "flip_rate"}},
        "An agent that ignores a random dot scores 50%. Any good agent often agrees with a biased "
        "dot. The flip rate is how often moving only the random dot changes the push.",
    )
    biased = {k: agent for k, agent in agents.items() if agent["arm"] in ("biased", "diversity")}
    if not (biased and select(view.rows, heads="random_head")):
        return [by_dot, following]
    title = "Test return with a random dot, by the heads kept"
    caption = "A random head is the mean over all single heads."
    return [by_dot, following, view.table(title, "Heads", _kept_heads(), biased, caption)]


def _kept_heads() -> Labelled:
    return {label: returns("random") | {"heads": heads} for heads, label in _HEADS.items()}


def _head_selection(view: View, arms: Labelled) -> Section:
    picture = view.intervals(
        "heads",
        "Return by the heads kept",
        "A successful mitigation would match the unbiased agent with all heads.",
        panels=_CHECKPOINTS,
        lines=_kept_heads(),
        colours=arms,
        axis="Test return with a random dot",
        marks={},
    )
    text = (
        "After training, some heads of the last layer are masked. The heads to keep are chosen by "
        "the return on validation episodes. Unbiased episodes have a random dot."
    )
    return Section("Head selection", text, [on_return_scale(picture, "x")])


def _episode(view: View, name: str, arms: Labelled, dot_radius: float) -> Picture:
    run = view.runs(arms[name])[0]
    return Picture(
        f"episode_{name}",
        f"An episode of the {name} agent",
        f"The first test episode of seed {run.seed} under each dot, with the checkpoint from "
        f"update {view.curves_of(run).x[run.record.chosen_round]:,}.",
        episode_gif(run.record.chosen, dot_radius),
        main=name in ("unbiased", "biased"),
    )
