"""The flows, the services that they run on, and the command line."""

import gc
import os

import seaglass_tasks  # noqa: F401  # turns telemetry off before Prefect or MLflow is imported

# Small networks gain little from threads, and run a hundred times slower when cores are shared.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A deployed run owns its process, as a command does: its imports need no search for cycles.
if "PREFECT__FLOW_RUN_ID" in os.environ:
    gc.set_threshold(100_000)
