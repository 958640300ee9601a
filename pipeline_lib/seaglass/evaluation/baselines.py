"""Simple models that a network has to beat: a constant, a linear model and boosted trees."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from seaglass.data.cohort import Cohort
from seaglass.data.columns import Feature, Label
from seaglass.data.schema import Schema
from seaglass.evaluation.outcomes import labels_of
from seaglass.evaluation.summaries import summaries

MOST_FEATURES = 100
MOST_ROWS = 60_000
MOST_CELLS = 2_000_000  # rows × features; each becomes about eight summaries
SMALL = 1_000  # rows, for which a few large steps do as well as many small ones
PENALTIES = (1000.0, 100.0, 1.0)


class Part(NamedTuple):
    """Rows to fit on, or to check a fit on."""

    x: NDArray
    y: NDArray
    weights: NDArray | None = None

    @classmethod
    def of(cls, x: NDArray, y: NDArray, weights: NDArray | None, rows: NDArray) -> "Part":
        """`x` is of these `rows` already. Their weights get a mean of 1, as penalties expect."""
        if weights is None or not weights[rows].any():
            return cls(x, y[rows])
        return cls(x, y[rows], weights[rows] / weights[rows].mean())


@dataclass(frozen=True)
class Baselines:
    """The three baselines, fitted on running summaries of a table's training rows."""

    label: Label
    features: list[Feature]
    varying: NDArray[np.bool_]
    """The summaries that differ between training rows."""
    thinning: NDArray
    """For each class, how many training rows each sampled one stands for."""
    models: dict[str, Any]

    @classmethod
    def fit(
        cls,
        schema: Schema,
        cohort: Cohort,
        training: NDArray[np.bool_],
        validation: NDArray[np.bool_] | None = None,
        seed: int = 0,
        weights: NDArray | None = None,
    ) -> "Baselines":
        """Fit on the `training` rows of a labelled cohort from `schema.read`.

        The `validation` rows choose the penalty and the number of trees. A large table is sampled:
        its most often measured features, and rows of its commoner classes.
        """
        label, random = schema.label, np.random.default_rng(seed)
        y = labels_of(cohort, label)
        scored = ~np.isnan(y)
        if label.by_subject:
            scored &= cohort.steps == cohort.lengths[cohort.owners] - 1
        features = _most_measured(schema, cohort, training)
        most = min(MOST_ROWS, MOST_CELLS // max(len(features), 1))
        strata = np.nan_to_num(y).astype(int) if label.classes else np.zeros(len(y), int)
        counts = np.bincount(strata[training & scored], minlength=len(label.classes))
        shares = _sampled_shares(counts, most)
        sampled = scored & (random.random(len(y)) < shares[strata])
        rows = np.flatnonzero(sampled & training)
        checks = np.flatnonzero(sampled & (False if validation is None else validation))
        checks = checks[np.isin(strata[checks], strata[rows])]
        checks = random.permutation(checks)[: most // 4]

        x = summaries(cohort, features, np.concatenate([rows, checks]))
        filled = np.nan_to_num(x[: len(rows)], nan=np.inf)
        varying = (filled != filled[0]).any(0)
        x = x[:, varying]
        train = Part.of(x[: len(rows)], y, weights, rows)
        check = Part.of(x[len(rows) :], y, weights, checks)
        constant = DummyClassifier() if label.classes else DummyRegressor()
        models = {"constant": constant.fit(*train)}
        if varying.any() and np.ptp(y[rows]):
            models["linear"] = linear_model(label, train, check)
            models["boosted"] = boosted_trees(label, train, check, seed)
        return cls(label, features, varying, 1 / shares, models)

    def predict(self, cohort: Cohort, rows: NDArray) -> dict[str, NDArray]:
        """Each baseline's predictions (rows, outputs) for these rows of a cohort."""
        found = {name: np.empty((len(rows), len(self.label.outputs))) for name in self.models}
        size = 2 * MOST_CELLS // max(len(self.features), 1)
        for start in range(0, len(rows), size):
            x = summaries(cohort, self.features, rows[start : start + size])[:, self.varying]
            for name, model in self.models.items():
                found[name][start : start + size] = outputs_of(model, x, self.label, self.thinning)
        return found


def outputs_of(model: Any, x: NDArray, label: Label, thinning: NDArray | float = 1) -> NDArray:
    """A fitted scikit-learn model's predictions, (rows, outputs)."""
    if not label.classes:
        return model.predict(x)[:, None]
    odds = np.zeros((len(x), len(label.classes)))
    odds[:, model.classes_.astype(int)] = model.predict_proba(x)
    odds *= thinning  # back to the classes' shares before sampling
    return (odds / odds.sum(1, keepdims=True))[:, -len(label.outputs) :]


def _most_measured(schema: Schema, cohort: Cohort, training: NDArray) -> list[Feature]:
    def gaps(feature: Feature) -> int:
        return int(cohort.rows[feature.name].isna().to_numpy()[training].sum())

    return [*sorted(schema.features, key=gaps)[:MOST_FEATURES]]


def _sampled_shares(counts: NDArray, most: int) -> NDArray:
    """The share to keep of each class, for `most` rows in all. Rare classes stay whole."""
    ordered = np.sort(counts)
    cap = ((most - (ordered.cumsum() - ordered)) / np.arange(len(counts), 0, -1)).max()
    return np.minimum(cap / np.maximum(counts, 1), 1)


def _bounded(standardised: NDArray) -> NDArray:
    return np.nan_to_num(standardised.clip(-5, 5))


def linear_model(label: Label, train: Part, check: Part) -> Pipeline:
    """A fitted logistic or ridge regression. Any rows in `check` choose its penalty."""
    scaling = make_pipeline(StandardScaler(), FunctionTransformer(_bounded))
    x = scaling.fit_transform(train.x.astype(float))

    def fitted(penalty: float) -> Pipeline:
        model = LogisticRegression(C=1 / penalty, tol=1e-3) if label.classes else Ridge(penalty)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return make_pipeline(scaling, model.fit(x, train.y, train.weights))

    def loss(model: Pipeline) -> float:
        x, y, weights = check
        if label.classes:
            return log_loss(y, model.predict_proba(x), labels=model.classes_, sample_weight=weights)
        return mean_squared_error(y, model.predict(x), sample_weight=weights)

    return min(map(fitted, PENALTIES), key=loss) if len(check.y) else fitted(PENALTIES[1])


def boosted_trees(label: Label, train: Part, check: Part, seed: int) -> Any:
    """A fitted scikit-learn model. Any rows in `check` decide how many trees it has."""
    rows, stops = len(train.y), len(check.y) > 0
    rate, trees = (0.1, 60) if rows < SMALL else (0.04, 400 if stops else 150)
    # Each class has trees of its own, so many classes get fewer and larger steps.
    fewer = max(len(label.outputs) / 3, 1)
    kind = HistGradientBoostingClassifier if label.classes else HistGradientBoostingRegressor
    model = kind(
        learning_rate=min(rate * fewer, 0.3),
        max_iter=max(int(trees / fewer), 10),
        max_leaf_nodes=6 if rows < SMALL else 12,
        min_samples_leaf=int(np.clip(rows // 20, 2, 20 + rows // 500)),
        l2_regularization=5.0,
        max_features=0.3,
        max_bins=63,
        early_stopping=stops,
        n_iter_no_change=30,
        random_state=seed % 2**32,
    )
    checks = {"X_val": check.x, "y_val": check.y, "sample_weight_val": check.weights}
    return model.fit(*train, **(checks if stops else {}))
