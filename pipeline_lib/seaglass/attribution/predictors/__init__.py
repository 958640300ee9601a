"""A user's model as a function on arrays, and what can be learnt about it by calling it."""
