"""The thesis's claim of an early peak (§4.3), and ours against its controls."""

import dataclasses
from collections.abc import Mapping

from sbias.core.builders import Labelled
from sbias.core.findings import ESCAPE, OUR_CONTROL, titles_of
from sbias.reporting.hypotheses import (
    SOURCE,
    Above,
    Condition,
    Hypothesis,
    Within,
    all_of,
    judge,
    most_of,
)
from sbias.reporting.preconditions import nothing_to_mitigate, unlearned, unless
from sbias.reporting.results import Claim, Results, Row, difference, find, select
from sbias.reporting.rows import mean_of
from sbias.reporting.verdicts import CHANCE
from sbias.studies.thesis.lottery.open_questions import OpenQuestions
from sbias.training.jobs import Cell

CONTROLS = {
    "random_mask": "a random mask of the same density in each layer",
    "dense": "the dense network",
    "fresh_weights": "the same mask with fresh weights",
    "biased_ticket": "a ticket found on biased data",
    "untrained": "the same ticket before any training",
}
SHORT_NAMES = {
    "random_mask": "random masks",
    "dense": "dense networks",
    "fresh_weights": "fresh weights",
    "biased_ticket": "biased tickets",
    "untrained": "untrained tickets",
}
_IN_THE_THESIS = ("color_mnist", "two_bin_mnist")
_PAIRED = (
    "The paired interval of ticket minus control is above 0, with each peak chosen on validation "
    "data and each seed averaged over the tickets."
)


@dataclasses.dataclass(frozen=True)
class Peaks:
    """The rows of the tickets. `depths` gives the level and the factor of each ticket's label."""

    rows: list[Row]
    depths: Labelled
    epochs: int

    @property
    def controls(self) -> list[str]:
        """Those that this run has."""
        return [arm for arm in CONTROLS if select(self.rows, arm=arm)]

    def claims(self, titles: Mapping[str, str], looks: int = 1) -> list[Claim]:
        hypotheses, primary = [], _primary_datasets(titles)
        obstacles = {name: self._obstacle(name) for name in titles}
        for name, title in titles.items():
            peak = self._peak_claim(name, title, name in primary)
            beats = (self._beats(name, title, control) for control in self.controls)
            hypotheses += unless(obstacles[name], [peak, *beats])
        obstacle = next((obstacles[name] for name in primary if obstacles[name]), "")
        hypotheses += unless(obstacle, [self._learns_first(primary)])
        for asked in OpenQuestions.each(self.rows, titles):
            hypotheses += unless(obstacles[asked.rows[0].cell["dataset"]], asked.hypotheses())
        return judge(hypotheses, looks)

    def cell(self, dataset: str, arm: str, label: str) -> Cell:
        return {"dataset": dataset, "arm": arm, **({} if arm == "dense" else self.depths[label])}

    def row(self, dataset: str, arm: str, label: str, selection: str) -> Row:
        selection = "last" if arm == "untrained" else selection
        return find(self.rows, selection=selection, **self.cell(dataset, arm, label))

    def pooled(self, dataset: str, arm: str, selection: str) -> Row:
        """Each seed's mean over the tickets, so that seeds remain the independent units."""
        rows = [self.row(dataset, arm, label, selection) for label in self.depths]
        return mean_of(rows, {"dataset": dataset, "arm": arm})

    def _obstacle(self, dataset: str) -> str:
        control = find(self.rows, dataset=dataset, arm="unbiased", level=0).mean
        if "dense" not in self.controls:
            return unlearned(control)
        return nothing_to_mitigate(find(self.rows, dataset=dataset, arm="dense").mean, control)

    def _gain(self, dataset: str, control: str, selection: str = "val") -> Row:
        return difference(*(self.pooled(dataset, arm, selection) for arm in ("ticket", control)))

    def _control_text(self, dataset: str, arm: str) -> str:
        row = self.pooled(dataset, arm, "val")
        return f"{SHORT_NAMES[arm]} {row.amount(row.mean)}"

    def _peaks_early(self, dataset: str, label: str) -> Condition:
        epoch = find(self.rows, "epoch", "val", "val", **self.cell(dataset, "ticket", label))
        return all_of(
            Within(self.row(dataset, "ticket", label, "val"), CHANCE[1], name=f"{label}: peak"),
            Within(epoch, high=self.epochs / 2, name="at epoch"),
            Within(self.row(dataset, "ticket", label, "last"), *CHANCE, name="last"),
        )

    def _peak_claim(self, dataset: str, title: str, primary: bool) -> Hypothesis:
        return Hypothesis(
            f"{dataset}_peak",
            f"On {title}, tickets peak early, then fall to chance.",
            "a short early peak, then chance, in most cases (Figure 4-1)",
            "For more than half of the tickets: the test interval at the step chosen on validation "
            "data is at least 55%, that step's interval lies in the first half of training, and "
            "the last step's test interval lies within 45–55%.",
            most_of(*(self._peaks_early(dataset, label) for label in self.depths)),
            SOURCE,
            primary,
            control=self._control_text(dataset, self.controls[0]),
            figure=self.pooled(dataset, "ticket", "val"),
        )

    def _learns_first(self, titles: Mapping[str, str]) -> Hypothesis:
        """What the thesis concludes from the peak. A ticket may just have started there."""
        gains = {name: self._gain(name, "untrained") for name in titles}
        least = min(gains, key=lambda name: gains[name].mean)
        return Hypothesis(
            "learns_shape_first",
            "Tickets learn the digit's shape from biased data before the bias.",
            "concluded from the peak",
            f"On each data set, the peak beats the untrained ticket. {_PAIRED}",
            all_of(*(Above(gains[name], by=ESCAPE, name=titles[name]) for name in titles)),
            SOURCE,
            primary=True,
            control=self._control_text(least, "untrained"),
            figure=gains[least],
        )

    def _beats(self, dataset: str, title: str, control: str) -> Hypothesis:
        gain = self._gain(dataset, control)
        return Hypothesis(
            f"{dataset}_beats_{control}",
            f"On {title}, the ticket's peak beats {CONTROLS[control]}.",
            OUR_CONTROL,
            _PAIRED,
            Above(gain),
            measured=f"{gain.text()}; oracle {self._gain(dataset, control, 'oracle').text()}",
        )


def judge_again(stored: Results) -> list[Claim]:
    if not stored.claims:
        return []
    cells = (row.cell for row in select(stored.rows, arm="ticket"))
    depths = {
        f"{cell['level']}/{cell['factor']:g}": {key: cell[key] for key in ("level", "factor")}
        for cell in cells
    }
    peaks = Peaks(stored.rows, depths, stored.config["train"]["epochs"])
    return peaks.claims(titles_of(stored.rows), stored.config["looks"])


def _primary_datasets(titles: Mapping[str, str]) -> dict[str, str]:
    """The data sets of the primary claims: the thesis's, or else the first."""
    names = [name for name in titles if name in _IN_THE_THESIS] or list(titles)[:1]
    return {name: titles[name] for name in names}
