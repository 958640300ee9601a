"""A run's folder, the storage under it, and what MLflow and Prefect are told."""
