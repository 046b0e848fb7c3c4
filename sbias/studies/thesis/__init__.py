"""The studies of the thesis on simplicity bias (Simonovikj 2021), and what they share."""
