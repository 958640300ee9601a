"""A private model's evaluation on the public test table. It reads nothing private."""

from dataclasses import replace

import numpy as np

from seaglass.data.split import splits_in_time
from seaglass.evaluation.baselines import Baselines
from seaglass.evaluation.outcomes import outcomes_of
from seaglass.evaluation.result import Evaluation
from seaglass.models.model import Model
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.start import can_pretrain
from seaglass.report.evaluation_wording import ON_PUBLIC_ROWS
from seaglass.settings import Split


def evaluation_on_test(model: Model, public: Public, seed: int) -> Evaluation:
    """Beside baselines that learn from the public table's labelled subjects, if it has enough."""
    test, taught, label = public.test_cohort, public.labelled_cohort, public.schema.label
    assert test is not None
    baselines = None
    if taught and public.labelled and can_pretrain(public.labelled, label):
        baselines = Baselines.fit(public.schema, taught, np.ones(len(taught.rows), bool), seed=seed)
    outcomes = outcomes_of(model, test, baselines=baselines, units=test.units[test.owners])
    in_time = splits_in_time(test, label, Split())
    found = Evaluation.of(outcomes, label, in_time=in_time, note=ON_PUBLIC_ROWS, seed=seed)
    return replace(found, fitted_on="the labelled rows of the public table")
