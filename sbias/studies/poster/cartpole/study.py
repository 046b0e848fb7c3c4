"""The poster's CartPole: a DQN with a dot that marks the best push, and two mitigations."""

from ml_collections import ConfigDict

from sbias.core.findings import Findings
from sbias.core.study import check_list
from sbias.core.task import Task
from sbias.errors import require
from sbias.methods import diversity
from sbias.studies.poster.cartpole import report
from sbias.studies.poster.cartpole.claims import claims
from sbias.studies.poster.episodes import ARMS, CartPoleStudy, Setting
from sbias.training.jobs import Cell, Outcome


class CartPole(CartPoleStudy):
    title = "CartPole with a dot"
    question = (
        "Does an agent that sees pixels follow a dot that shows the best push, and fail without "
        "it? Do the diversity loss and head selection restore its return?"
    )

    def __init__(self, config: ConfigDict, task: Task):
        check_list("arms", config.arms, ARMS)
        diversity.check_weight(config.diversity.weight)
        require(
            config.diversity.weight > 0 or "diversity" not in config.arms,
            "With diversity.weight=0 the diversity arm repeats the biased one. "
            "Raise the weight, or leave the arm out of arms.",
        )
        require(
            config.model.heads > 1 or "diversity" not in config.arms,
            "One head has none to differ from. Raise model.heads, or leave diversity out of arms.",
        )
        super().__init__(config, task)

    def cells(self) -> list[Cell]:
        return [{"arm": arm} for arm in self.config.arms]

    def setting(self, cell: Cell) -> Setting:
        weight = self.config.diversity.weight if cell["arm"] == "diversity" else 0.0
        return Setting.of(self.config)._replace(diversity_weight=weight)

    def findings(self, outcomes: list[Outcome]) -> Findings:
        view, scene = self.view(outcomes), self.config.view
        notes = [
            f"The network sees the change between frames at contrast {scene.motion_contrast:g}. "
            "The default setting was chosen to make the dot a shortcut, by cartpole_search on "
            "other seeds. So a verdict says that the dot can be one, and not that it usually is.",
            f"Unbiased selection, of heads or of a checkpoint, plays {self.config.val_episodes} "
            "validation episodes with a random dot for every candidate. An agent that only ever "
            "meets the biased game has no such episodes. Test episodes choose nothing.",
        ]
        judged = claims(view.rows, self.config.arms, self.config.select_heads)
        return report.findings(view, judged, notes, scene.dot_radius)


STUDY = CartPole
