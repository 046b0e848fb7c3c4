"""The claims, tables and figure on the thesis's open questions (§6.3). All claims are ours."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from sbias.core.builders import Query, View, by, cross
from sbias.core.findings import ESCAPE
from sbias.reporting.hypotheses import Above, Hypothesis, Within, all_of
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, difference, find, select
from sbias.reporting.tables import Table
from sbias.reporting.verdicts import CHANCE
from sbias.studies.thesis.lottery.questions import NETWORKS

_OPEN = "left open (§6.3)"
_FITS = 0.95  # a guard that stops training altogether would keep any ticket
_FOUND = {
    "few_ticket": "a ticket pruned on a few unbiased examples",
    "learned_ticket": "a ticket whose mask was learned on a few unbiased examples",
    "biased_ticket": "a ticket found without unbiased data",
}
_PEAKS = {
    "ticket": "ticket from all unbiased data, peak",
    "few_ticket": "ticket pruned on the few, peak",
    "learned_ticket": "ticket with a learned mask, peak",
    "biased_ticket": "ticket from biased data, peak",
    "random_mask": "random mask, peak",
}


@dataclasses.dataclass(frozen=True)
class OpenQuestions:
    """For one data set that has the rows of `Questions`."""

    rows: Sequence[Row]
    title: str

    @classmethod
    def each(cls, rows: Sequence[Row], titles: Mapping[str, str]) -> list["OpenQuestions"]:
        asked = (name for name in titles if select(rows, dataset=name, arm="few_ticket"))
        return [cls(select(rows, dataset=name), titles[name]) for name in asked]

    @property
    def guards(self) -> list[str]:
        return list(dict.fromkeys(row.cell["guard"] for row in select(self.rows, arm="guarded")))

    def peak(self, arm: str) -> Row:
        cell = find(self.rows, arm="few_ticket").cell | {"arm": arm}
        return find(self.rows, selection="val", **cell)

    def guarded(self, guard: str, network: str, split: str = "test") -> Row:
        return find(self.rows, split=split, guard=guard, network=network)

    def hypotheses(self) -> list[Hypothesis]:
        found, alone = [], find(self.rows, arm="few", level=0)
        random_mask = self.peak("random_mask")
        for arm, words in _FOUND.items():
            text = f"the peak of {words} beats a random mask's"
            found.append(self._beats(f"{arm}_found", text, self.peak(arm), random_mask))
        text = f"the peak of {_FOUND['few_ticket']} beats a dense network trained on them alone"
        found.append(self._beats("few_ticket_beats_dense", text, self.peak("few_ticket"), alone))
        masked, tuned = (find(self.rows, arm=arm) for arm in ("learned_mask", "fine_tuned"))
        text = "learning a mask over a biased network beats fine-tuning it on the same examples"
        found.append(self._beats("learned_mask_beats_dense", text, masked, tuned))
        for guard in self.guards:
            ticket, dense = (self.guarded(guard, network) for network in NETWORKS)
            text = f"the ticket ends above the dense network when both have {guard}"
            found += [self._keeps(guard), self._beats(f"{guard}_beats_dense", text, ticket, dense)]
        return found

    def _beats(self, name: str, text: str, row: Row, control: Row) -> Hypothesis:
        return Hypothesis(
            f"{row.cell['dataset']}_{name}",
            f"On {self.title}, {text}.",
            _OPEN,
            "The paired interval of the difference in test accuracy is above 0, and the mean is "
            "at least 5 points.",
            Above(difference(row, control), by=ESCAPE),
        )

    def _keeps(self, guard: str) -> Hypothesis:
        end, fit = (self.guarded(guard, "ticket", split) for split in ("test", "train"))
        return Hypothesis(
            f"{end.cell['dataset']}_{guard}_keeps_shape",
            f"On {self.title}, {guard} keeps the ticket from taking the shortcut.",
            _OPEN,
            "At the last step the ticket has 95% training accuracy, and its test accuracy "
            "is at least 55% and at most 5 points under the unguarded ticket's peak.",
            all_of(
                Within(difference(end, self.peak("ticket")), -ESCAPE, name="against the peak"),
                Within(end, CHANCE[1], name="test"),
                Within(fit, _FITS, name="training"),
            ),
        )


def section(view: View, asked: Sequence[OpenQuestions], accuracy: str) -> Section:
    cell, guards = asked[0].peak("ticket").cell, by("guard", asked[0].guards)
    datasets = {each.title: {"dataset": each.rows[0].cell["dataset"]} for each in asked}
    peak = {"level": cell["level"], "factor": cell["factor"], "selection": "val"}
    lines: dict[str, Query] = {label: {"arm": arm, **peak} for arm, label in _PEAKS.items()}
    lines |= {
        "biased network, mask learned on the few": {"arm": "learned_mask"},
        "biased network, fine-tuned on the few": {"arm": "fine_tuned"},
        "dense network, trained on the few alone": {"arm": "few", "level": 0},
    }
    plot = functools.partial(view.intervals, panels=datasets, axis=accuracy)
    caption = "A peak is the step of biased training with the best validation accuracy."
    items: list[Picture | Table] = [
        plot("few", "Tickets from a few unbiased examples", caption, lines=lines)
    ]
    if guards:
        networks, title = by("network", NETWORKS), "Guards against taking the shortcut"
        table = view.table(
            "Accuracy at the end of guarded training on biased data",
            "Guard",
            cross(datasets, guards),
            cross(by("split", ("test", "train")), networks),
            "pull penalises the distance from the initial weights. share draws that share of each "
            "batch from the few unbiased examples. frozen freezes that many convolutions.",
        )
        items += [plot("guards", title, "At the last step.", lines=guards, colours=networks), table]
    text = (
        f"These results are for the ticket {cell['level']}/{cell['factor']:g}. The few unbiased "
        "examples are the validation set, which also chooses the peaks."
    )
    return Section("The thesis's open questions", text, items)
