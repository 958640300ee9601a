"""The synthetic protocol over 20 seeds."""

from benchmarks import harness
from seaglass.tensor import synthetic
from seaglass.tensor.forecasting import scores, trials
from seaglass.tensor.forecasting.settings import Search

SEEDS = range(20)


def main() -> None:
    models = trials.models(has_graph=True)
    repeats = [
        {model: trials.run(trial, model, Search(), 0) for model in models}
        for trial in map(synthetic.generate, SEEDS)
    ]
    table = scores.over_seeds(repeats, 0).set_index(scores.KEYS).sort_index()

    def cell(*key: str) -> str:
        return "{value:.3f} [{low:.3f}, {high:.3f}]".format(**table.loc[key])

    best = [min(models, key=lambda model: r[model].facts["weight_mse"]) for r in repeats]
    rows = [
        {
            "model": model,
            "explained variance, 1,000 fresh rows": cell(model, "fresh", "explained_variance"),
            "on the 25 test rows": cell(model, "test", "explained_variance"),
            "mean squared error of W": cell(model, "train", "weight_mse"),
            "seeds with the best W": best.count(model),
            "settings tried": len(repeats[0][model].surface),
        }
        for model in models
    ]
    harness.publish(
        "tensor_accuracy",
        "Tensor regression: the synthetic protocol",
        "Weights of shape 10 × 10 × 10 × 10 and rank 5, 100 training rows, and noise that caps the "
        "explained variance at 0.8. Every model chooses its settings by the same five folds of the "
        "training rows, and all tensor models start from the same factors. Medians over seeds 0 to "
        "19, with 95% intervals. The default grid was designed on seeds 100 to 107.",
        harness.table(rows),
    )
