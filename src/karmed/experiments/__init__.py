"""A bandit that many processes share, kept as a log of events in a database."""

DEFAULT_STORE = "experiments.db"
