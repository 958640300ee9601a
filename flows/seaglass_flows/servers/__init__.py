"""The Prefect and MLflow servers that Seaglass starts, and what it deploys on them."""
