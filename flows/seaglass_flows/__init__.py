"""The flows, the services that they run on, and the command line."""

import os

import seaglass_tasks  # noqa: F401  # turns telemetry off before Prefect or MLflow is imported

# Small networks gain little from threads, and run a hundred times slower when cores are shared.
os.environ.setdefault("OMP_NUM_THREADS", "1")
