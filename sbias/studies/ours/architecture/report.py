"""The tables and figures of `architecture`."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from sbias.core.builders import MISSING, summary
from sbias.core.findings import Findings
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, difference, find, select
from sbias.reporting.statistics import Z
from sbias.reporting.tables import Table
from sbias.studies.ours.architecture.claims import claims, resistance_row
from sbias.studies.ours.architecture.effects import TERMS, varied
from sbias.studies.ours.architecture.resistance import ABOVE, BELOW
from sbias.studies.ours.architecture.rows import CENSORED, EFFECT, RESISTANCE, all_rows, kept
from sbias.studies.ours.architecture.trials import ARMS, Experiment, Trial

Titles = Mapping[str, str]
_RESISTANCE = (
    "Resistance is the intensity α at which swapping the bias flips half of the predictions."
)
_LEAST_FOR_CORRELATION = 5


def findings(
    experiments: Mapping[int, Experiment], titles: Titles, searched: Sequence[str], chance: float
) -> Findings:
    rows, trials = all_rows(experiments, list(titles)), kept(experiments.values())
    drawn = [trial for each in experiments.values() for trial in each.sample]
    named = {n: title + ("" if n in searched else " (held out)") for n, title in titles.items()}
    tables = [_winners_table(rows, named), _names_table(experiments)]
    sections = [Section("The winners", "", [_winners_picture(rows, named)])]
    if trials:
        tables.append(_spread_table(trials, titles))
    if len(titles) > 1 and len(trials) >= _LEAST_FOR_CORRELATION:
        tables.append(_agreement_table(trials, titles))
    if select(rows, EFFECT):
        tables.insert(0, _effects_table(rows, titles, varied([t.network for t in trials])))
        sections.insert(0, Section("The factors", "", [_effects_picture(rows, titles)]))
    sample = (
        f"The seeds drew {len(drawn)} networks at random, {len({t.network for t in drawn})} of "
        f"them distinct. The {len(trials)} that learn the unbiased task are kept."
    )
    unfitted = "" if select(rows, EFFECT) else "Too few are uncensored to estimate the effects."
    return Findings(
        summary(_finding(rows, titles, searched), _RESISTANCE, sample, unfitted),
        rows,
        claims(rows, searched, chance),
        tables,
        sections,
        [sample],
    )


def _finding(rows: Sequence[Row], titles: Titles, searched: Sequence[str]) -> str:
    def gain(datasets: Sequence[str]) -> Row:
        return difference(*(resistance_row(rows, a, datasets) for a in ("evolution", "default")))

    if not gain(searched).finite:
        return "No network learns the unbiased task. Train for longer, or lower `learned`."
    held_out = (
        f", and {_power(gain([n]))} times on the held-out {title}"
        for n, title in titles.items()
        if n not in searched
    )
    return (
        f"Evolution's winner has {_power(gain(searched))} times the default CNN's resistance on "
        f"the searched biases{''.join(held_out)}."
    )


def _power(row: Row) -> str:
    """A row of log₂ values as an α or a ratio, with its interval."""
    low, high = row.interval
    bounds = "" if math.isnan(low) else f" [{2**low:.3g}, {2**high:.3g}]"
    return f"{2**row.mean:.3g}{bounds}" if row.finite else MISSING


def _effects_table(rows: Sequence[Row], titles: Titles, terms: Sequence[str]) -> Table:
    def entry(term: str, name: str) -> str:
        return next(map(_power, select(rows, EFFECT, factor=term, dataset=name)), MISSING)

    return Table(
        "How many times each factor multiplies resistance, on average",
        ["Factor", *titles.values()],
        [[t, *(entry(t, name) for name in titles)] for t in terms],
        f"{_RESISTANCE} Above 1, the factor helps. Each is set against the default CNN's "
        "choice. The 95% intervals are over the sampled networks, and are not corrected for the "
        f"number of entries. {MISSING} marks a factor with too few uncensored networks.",
    )


def _effects_picture(rows: Sequence[Row], titles: Titles) -> Picture:
    panel = {
        term: {titles[row.cell["dataset"]]: row for row in found}
        for term in TERMS
        if (found := select(rows, EFFECT, factor=term))
    }
    axis = "Change in resistance, in doublings of α"
    return Picture(
        "factors",
        "Each factor's average effect on resistance",
        f"{_RESISTANCE} To the right, a network resists a stronger bias. With 95% intervals.",
        figures.interval_plot({"": panel}, axis, {"no effect": 0.0}, 1),
        main=True,
    )


def _winners_table(rows: Sequence[Row], titles: Titles) -> Table:
    def entry(arm: str, name: str) -> str:
        shares = {
            s: find(rows, metric, arm=arm, dataset=name).mean for s, metric in CENSORED.items()
        }
        words = {ABOVE: "never follow", BELOW: "always follow"}
        remarks = (f" ({share:.0%} {words[side]})" for side, share in shares.items() if share > 0)
        return _power(find(rows, RESISTANCE, arm=arm, dataset=name)) + "".join(remarks)

    return Table(
        "Resistance (α) on fresh seeds and test data",
        ["Network", *titles.values(), "Accuracy without a bias"],
        [
            [words, *(entry(arm, name) for name in titles), find(rows, arm=arm).text()]
            for arm, words in ARMS.items()
        ],
        "Geometric means of α, with 95% intervals over the searches. A run that never follows the "
        "bias counts with the strongest α, and one that always does with the faintest.",
    )


def _winners_picture(rows: Sequence[Row], titles: Titles) -> Picture:
    panel = {
        title: {words: find(rows, RESISTANCE, arm=a, dataset=name) for a, words in ARMS.items()}
        for name, title in titles.items()
    }
    return Picture(
        "winners",
        "The winners against their controls",
        "On fresh seeds and test data. Means with 95% intervals, and a dot for each search.",
        figures.interval_plot({"": panel}, "Resistance, as log₂ α (0 is the full bias)", None, 1),
        main=True,
    )


def _names_table(experiments: Mapping[int, Experiment]) -> Table:
    arms = ("evolution", "random_search")
    return Table(
        "The winner of each search",
        ["Seed", "Evolution", "Random search"],
        [
            [str(seed), *(e.tested[a].network.name if a in e.tested else MISSING for a in arms)]
            for seed, e in experiments.items()
        ],
        "In a name, d is the depth, w the width, p the patch side and h the number of heads.",
    )


def _spread_table(trials: Sequence[Trial], titles: Titles) -> Table:
    def line(name: str) -> list[str]:
        log2_alphas, censored = np.array([trial.resistance[name][0] for trial in trials]).T
        alphas = (f"{2**each:.3g}" for each in np.quantile(log2_alphas, (0.1, 0.5, 0.9)))
        return [titles[name], *alphas, *(str((censored == side).sum()) for side in (ABOVE, BELOW))]

    return Table(
        f"Resistance (α) of the {len(trials)} sampled networks that learn the task",
        ["Bias", "10th percentile", "Median", "90th percentile", "Never follow", "Always follow"],
        [line(name) for name in titles],
        "The last two columns count the censored networks.",
    )


def _agreement_table(trials: Sequence[Trial], titles: Titles) -> Table:
    def correlation(*pair: str) -> str:
        a, b = ([trial.resistance[name][0].log2_alpha for trial in trials] for name in pair)
        if len(set(a)) == 1 or len(set(b)) == 1:
            return MISSING
        rho = stats.spearmanr(a, b).statistic
        reach = math.tanh(Z * math.sqrt((1 + rho**2 / 2) / (len(trials) - 3)))
        low, high = ((rho + step) / (1 + rho * step) for step in (-reach, reach))
        return f"{rho:.2f} [{low:.2f}, {high:.2f}]"

    return Table(
        "Does a network that resists one bias resist another?",
        ["Biases", "Rank correlation"],
        [
            [f"{titles[a]} and {titles[b]}", correlation(a, b)]
            for a, b in itertools.combinations(titles, 2)
        ],
        "Spearman's correlation over the sampled networks, with the 95% interval of Bonett and "
        "Wright (2000).",
    )
