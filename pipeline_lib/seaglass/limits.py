"""The sizes past which Seaglass refuses, before it allocates. docs/files.md lists them."""

ROWS = 50_000_000
STEPS = 100_000  # of one subject
FEATURES = 5_000  # columns of a table
CATEGORIES = 200  # classes of a label; a column keeps this many of its levels, the commonest
CELLS = 1_000_000_000  # rows × model inputs
PLAYERS = 8_192  # in one game
PANEL_CELLS = 200_000_000  # times × entities × fields
BASELINE_SIZE = 15_000  # the lesser of a tensor run's training windows and the cells of one
