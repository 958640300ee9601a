"""A parameter model for each flow. The form, the flags and the logged parameters come from it."""
