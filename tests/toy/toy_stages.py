from tests.toy.toy_grid import Toy


class STUDY(Toy):
    """Like pruning, the second stage starts from the checkpoints of the first."""

    def train(self, sweep):
        early, late = self.cells()
        first = sweep.run([self.job(early, seed) for seed in self.config.seeds])
        ends = {run.seed: run.checkpoint()["state"]["w"] for run in first}
        return first + sweep.run([self.job(late, seed, ends[seed]) for seed in self.config.seeds])
