"""How much of the ICU cohort's true ranking of features a private one keeps."""

import numpy as np
import pandas as pd

import seaglass
from benchmarks.cohorts import ICU, ICU_COLUMNS
from benchmarks.harness import publish, table
from seaglass.attribution.table.request import Request
from seaglass.privacy.ranking.effects import Effects, Question
from seaglass.privacy.ranking.pipeline import rank, rehearse
from seaglass.privacy.ranking.reading import subjects_reader
from seaglass.privacy.ranking.sums import Ranking
from seaglass.privacy.run import PrivateRun
from seaglass.settings import ReadOptions

TRAINING_STAYS, DRAWS, DELTA = 1000, 5, 1e-5
EPSILONS = (0.3, 1, 3)


def main() -> None:
    cohort = pd.read_parquet(ICU)
    stays = cohort[ICU_COLUMNS.subject]
    others = stays.isin(stays.unique()[:TRAINING_STAYS])
    model = seaglass.train(cohort[others], **ICU_COLUMNS.model_dump(), blend=False)
    question = Question.of(model, Request(), ReadOptions())
    usual, features = rehearse(model, question), question.features
    data = subjects_reader(cohort[~others], model.schema, ReadOptions()).read()
    vectors = Effects(model, question).of_units(data.sequences, data.units)
    truth = pd.Series(vectors.mean(axis=0), features)

    def row(epsilon: float) -> dict[str, object]:
        runs = [PrivateRun(epsilon, DELTA) for _ in range(DRAWS)]
        draws = [rank(run, data.size, lambda: vectors, features, usual) for run in runs]
        found = pd.DataFrame(scores(draw, truth) for draw in draws)
        return {
            "ε": epsilon,
            "of the true first ten": f"**{found.shared.mean():.1f}**",
            "each draw": ", ".join(map(str, found.shared)),
            "relative error": f"{found.error.mean():.1%}",
            "intervals that hold the truth": f"{found.covered.mean():.0%}",
            "clip": f"{np.mean([draw.clip for draw in draws]):.2f}",
            "stays clipped": f"{np.mean([longer(vectors, draw.clip) for draw in draws]):.1%}",
        }

    publish(
        "private_ranking_accuracy",
        "A private ranking",
        f"A plain GRU is trained on the first {TRAINING_STAYS:,} ICU stays, and its "
        f"{len(features)} features are ranked on the other {len(vectors):,}, with the default "
        f"clip and δ = {DELTA:g}. The truth is the mean of the same vectors, with no clip and no "
        f"noise. Figures are means of {DRAWS} draws. The clip's rule was chosen on other cohorts.",
        table([row(epsilon) for epsilon in EPSILONS]),
    )


def scores(draw: Ranking, truth: pd.Series) -> dict[str, float]:
    found = draw.table.set_index("player")
    true = truth[found.index]
    return {
        "shared": int(found.index[:10].isin(truth.nlargest(10).index).sum()),
        "error": np.linalg.norm(found.mean_abs_shap - true) / np.linalg.norm(true),
        "covered": true.between(found.low, found.high).mean(),
    }


def longer(vectors: np.ndarray, clip: float) -> float:
    return (np.linalg.norm(vectors, axis=1) > clip).mean()
