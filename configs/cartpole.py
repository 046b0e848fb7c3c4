"""Does a DQN follow a dot that shows the best push, and can the poster's methods mitigate that?

    python -m sbias.main --config=configs/cartpole.py[:PRESET]

smoke  2 seeds of 2 arms, 40 updates; about half a minute, nearly all of it compiling
quick  5 seeds of 4 arms, 4,000 updates; about 2 minutes on two cores
paper  20 seeds of 4 arms, 10,000 updates; about 25 minutes on two cores

The poster gives no settings. These were chosen by cartpole_search, on other seeds.
"""

from ml_collections import ConfigDict

from sbias import defaults


def get_config(preset: str = "quick") -> ConfigDict:
    config = defaults.base_config("cartpole", preset)
    config.seeds = tuple(range(defaults.by_preset(preset, smoke=2, quick=5, paper=20)))
    smoke = preset == "smoke"
    config.arms = ("unbiased", "biased", "diversity", "unbiased_checkpoint")[: 2 if smoke else 4]
    config.select_heads = not smoke
    config.val_episodes = 4 if smoke else 32
    config.test_episodes = 4 if smoke else 50

    config.view = ConfigDict()
    config.view.frames = 2
    config.view.dot_radius = 3.5  # pixels
    config.view.motion_contrast = 0.1  # scales the change between frames; 0 hides velocity

    config.model = ConfigDict({"depth": 1, "width": 32, "heads": 4, "patch": 8})

    config.train = ConfigDict()
    config.train.epochs = defaults.by_preset(preset, smoke=2, quick=16, paper=40)
    config.train.steps_per_epoch = 20 if smoke else 250  # each plays every environment and updates
    config.train.batch_size = 64
    config.train.learning_rate = 1e-3  # Adam

    config.dqn = ConfigDict()
    config.dqn.discount = 0.98
    config.dqn.horizon = 8  # steps of play in one target
    config.dqn.environments = 16
    config.dqn.replay_steps = 4000  # of all environments
    config.dqn.warm_up_steps = 10 if smoke else 50
    config.dqn.target_rate = 0.02
    config.dqn.explore_steps = 500  # for ε to fall from 1 to 0, were it not held at final_epsilon
    config.dqn.final_epsilon = 0.05

    config.diversity = ConfigDict()
    config.diversity.weight = 0.01  # λ, in the diversity arm
    config.diversity.normalise = True  # False is the poster's form
    return config
