"""The names that each flow may write, so that a run can look for them before it starts."""

from typing import Any

from seaglass.models.saved import FILES

MODEL = [f"model/{name}" for name in FILES]
PART = "part-" + "[0-9]" * 6 + ".parquet"


def _figures(*names: str) -> list[str]:
    return [f"figures/{name}.png" for name in names]


NESTED = ["demo-runs/candles", "demo-runs/dp-sgd", "demo-runs/pate"]
_PRIVATE = [*MODEL, "privacy.json", "privacy.md", "report.html", *_figures("epsilon")]
_COMPARED = ["comparison.parquet", "report.html"]
_SEARCHED = [*_COMPARED, "trials.parquet", *_figures("comparison", "validation", "factors-*")]
_EVALUATED = [*_COMPARED, *_figures("evaluation-*")]
# Folders without a list of their files are cleared by these names, so these never change.
FIRST_RESULTS = {
    "train": [*MODEL, "predictions.parquet"],
    "predict": ["predictions.parquet"],
    "explain": [
        *(f"{table}.parquet/{PART}" for table in ("attributions", "steps", "drivers")),
        *["predictions.parquet", "report.html"],
        *_figures("mean_abs_shap", "importance_over_time"),
    ],
    "dp-sgd": _PRIVATE,
    "pate": _PRIVATE,
    "study": [*_COMPARED, *_figures("accuracy_by_epsilon", "teacher_accuracy", "dp_sgd_curves")],
    "candles": ["windows.parquet", "report.html"],
    "tensor": [*MODEL, "predictions.parquet", *_SEARCHED],
    "tensor-synthetic": _SEARCHED,
    "demo": [],
}
RESULTS = FIRST_RESULTS | {
    "train": [*FIRST_RESULTS["train"], *_EVALUATED, "folds.parquet"],
    "evaluate": ["predictions.parquet", *_EVALUATED],
}


def results_of(
    flow: str, parameters: dict[str, Any], results: dict[str, list[str]] = RESULTS
) -> list[str]:
    """Patterns for all that a run with these settings may write."""
    names = ["run.json", "tracking.json", *results[flow]]
    if flow == "candles" and parameters.get("split_at"):
        names += ["private.parquet", "public.parquet", "test.parquet"]
    if flow in ("predict", "explain") and "allow_drift" in parameters:
        names += ["drift.parquet"]
    if flow == "explain" and parameters.get("epsilon"):
        names += ["ranking.parquet", "privacy.json", "privacy.md", *_figures("epsilon")]
    if flow == "demo":
        cohort = ["cohort.parquet", *FIRST_RESULTS["train"], *results["explain"]]
        if results is RESULTS and "example" in parameters:
            cohort += ["tutorial/*.csv"]
        private = ["demo-runs/bars.parquet", *NESTED]
        examples = {"cohort": cohort, "private": private}
        names += examples.get(parameters.get("example", ""), cohort + private)
    return names


def any_results(results: dict[str, list[str]] = RESULTS) -> list[str]:
    """The names of the results that the flows write by default."""
    return [name for flow in results for name in results_of(flow, {}, results)]
