"""Does a lottery ticket found on unbiased data still use shape when it trains on biased data?

    python -m sbias.main --config=configs/lottery.py[:PRESET]

smoke  2 seeds, one ticket and a narrow CNN on a few hundred digits; seconds
quick  5 seeds, 2 tickets, 3 epochs on at most 4,096 digits; about 3 minutes on two cores
paper  5 seeds, 6 tickets and the open questions, 10 epochs; some hours on two cores
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    epochs = defaults.by_preset(preset, smoke=2, quick=3, paper=10)
    config = defaults.thesis_config("lottery", preset, defaults.train_config(epochs, "adam", 1e-3))
    defaults.add_looks(config)
    config.datasets = ("color_mnist", "two_bin_mnist")
    config.data.test_on_unused = False  # also test on the training digits that a seed leaves out
    # s/p: s levels that each remove the share p of the remaining weights
    config.tickets = defaults.by_preset(
        preset,
        smoke=("1/0.8",),
        quick=("2/0.5", "4/0.5"),
        paper=("2/0.5", "4/0.5", "6/0.5", "3/0.2", "1/0.8", "2/0.8"),
    )
    # Each multiplies the cost. Untrained tickets are always measured, and the questions need all.
    config.controls = ("random_mask", "dense", "fresh_weights", "biased_ticket")
    config.train.evaluate_every = 4  # steps between the points of a curve on biased data
    config.train.curve_examples = 56
    config.train.curve_test_examples = 512  # behind each point of a curve; 0: all
    config.train.test_untrained = preset == "paper"  # on all test images, and not only those
    config.pruning = ConfigDict()
    config.pruning.scope = "layer"  # or "global", which can empty a layer
    config.pruning.rewind_step = 0  # 0: the initial weights
    config.questions = ConfigDict()  # those that the thesis leaves open (§6.3)
    # They are asked of this ticket, or of the first if `tickets` lacks it. Empty: not at all.
    config.questions.ticket = "4/0.5" if preset == "paper" else ""
    config.questions.steps = 400  # of each run on the few unbiased examples
    config.questions.guards = ("pull/0.1", "pull/1", "share/0.125", "frozen/2")
    if preset == "smoke":
        config.datasets = ("color_mnist",)
        config.model.widths = (8, 8)
    if preset == "quick":
        config.data.max_train, config.data.max_test = 4096, 512
    return config
