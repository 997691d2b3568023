"""Ways to estimate an arm's value: the update rule, its step sizes, and the drift filter."""
