"""What releases cost: mechanisms, their ε, caps and the guarantee that a run states."""
