"""Shapley values and instance importance: `explain`, its inputs and its result."""
