"""What releases cost: mechanisms, their ε, the ledger, its caps and a run's guarantee."""
