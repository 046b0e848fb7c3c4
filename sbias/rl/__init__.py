"""CartPole seen as pixels with a dot that can mark the best push, and a DQN that plays it."""
