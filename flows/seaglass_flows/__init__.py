"""The flows, the services that they run on, and the command line."""

import seaglass_tasks  # noqa: F401  # turns telemetry off before Prefect or MLflow is imported
