from dataclasses import replace

import numpy as np

from seaglass.candles.example import example_bars
from seaglass.candles.windows import label_windows
from seaglass.models.supervised import Problem
from seaglass.report import study as report
from seaglass.settings import Columns, Training
from seaglass.study.arms import Outcome, Study, Trained
from seaglass.study.grid import GRIDS, Arm


def test_an_arm_uses_the_recipe_that_it_is_named_after():
    columns = Columns(subject="window", time="step", label="pattern")
    problem = Problem.of(label_windows(example_bars(15_000, 0)), columns, windows=True)
    parts = problem.train, problem.validation, problem.test, problem.test
    ours = Study(problem.schema, *parts, Training(architecture="gaf-cnn", epochs=1), 1e-5, 0)
    papers = replace(ours, training=ours.training.model_copy(update={"recipe": "paper"}))
    arm = Arm(method="no privacy", recipe="seaglass")
    assert papers.run(arm) == ours.run(arm)


def test_the_majority_class_is_the_training_labels_not_the_test_s():
    columns = Columns(subject="window", time="step", label="pattern")
    problem = Problem.of(label_windows(example_bars(15_000, 0)), columns, windows=True)
    train, test = (
        replace(problem.train.take(np.arange(4)), y=np.repeat(labels, 10))
        for labels in ([2, 2, 1, np.nan], [1, 1, 1, 2.0])
    )
    study = Study(problem.schema, train, train, test, test, Training(), 1e-5, 0)
    assert study.majority_accuracy() == 0.25


def test_only_a_grid_that_cuts_the_recipe_says_so():
    assert "short: DP-SGD to 20 epochs of 100." in report.shortened(GRIDS["medium"])[0]
    assert report.shortened(GRIDS["paper"]) == []


def test_the_verdict_rounds_epsilon_up():
    def outcome(method, **metrics):
        model = Trained(setting="", metrics={"accuracy": 0.9} | metrics)
        return Outcome(arm=Arm(method=method, recipe="paper"), models=[model])

    models = report.model_table([outcome("no privacy"), outcome("PATE", epsilon=10.044)])
    assert "at ε = 10.05" in report.verdict(models, 0.5)
