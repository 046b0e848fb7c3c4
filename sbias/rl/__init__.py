"""CartPole seen as pixels with a dot that can give the answer away, and a DQN that plays it."""
