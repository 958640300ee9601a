"""The paths that users' programs and logged models name."""

import importlib

import pytest

FLOWS = ["candles", "demo", "dp_sgd", "explain", "pate", "predict", "study", "tensor", "train"]
FLOWS += ["tensor_synthetic"]
HELD = {
    "seaglass": [
        *("explain", "Explanation", "instance_importance", "Inputs", "Model", "OwnModel"),
        *("read_table", "read_bars", "InputError", "train_dp_sgd", "train_pate"),
        *("TensorModel", "TensorRegressor", "TensorRegressorCV", "TensorClassifier"),
    ],
    "seaglass.candles.example": ["example_bars"],
    "seaglass.candles.windows": ["label_windows"],
    "seaglass.data.example": ["COLUMNS", "example_cohort"],
    "seaglass.limits": ["ROWS", "FEATURES", "CELLS"],
    "seaglass.models.supervised": ["Problem", "train_model"],
    "seaglass.privacy.audit": ["audit"],
    "seaglass.report.explanation": ["write_report"],
    "seaglass.report.figures": [
        *("importance_bars", "importance_over_time", "instance_importance_over_time"),
        *("beeswarm", "dependence"),
    ],
    "seaglass.report.selection": ["choose_subjects"],
    "seaglass.report.subject_figures": ["circles", "drivers", "force_along_time", "force_at_step"],
    "seaglass.settings": ["ReadOptions", "Training"],
    "seaglass_flows.services": ["run_flow"],
    "seaglass_tasks.pyfunc": ["_load_pyfunc"],
    **{f"seaglass_flows.{flow}": [flow] for flow in FLOWS},
    "seaglass_tasks.settings.candles": ["CandlesSettings"],
    "seaglass_tasks.settings.demo": ["DemoSettings"],
    "seaglass_tasks.settings.explain": ["ExplainSettings"],
    "seaglass_tasks.settings.pate": ["PateSettings"],
    "seaglass_tasks.settings.predict": ["PredictSettings"],
    "seaglass_tasks.settings.private": ["DpSgdSettings"],
    "seaglass_tasks.settings.study": ["StudySettings"],
    "seaglass_tasks.settings.tensor": ["TensorSettings", "SyntheticSettings"],
    "seaglass_tasks.settings.train": ["TrainSettings"],
}


@pytest.mark.parametrize("module", HELD)
def test_a_released_path_still_holds_its_names(module):
    found = importlib.import_module(module)
    assert [name for name in HELD[module] if not hasattr(found, name)] == []
