"""How far predictions can be trusted: scores with intervals, by group and time, and baselines."""
