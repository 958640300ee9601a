"""Prefect tasks, run folders, tracking and the ledger."""
