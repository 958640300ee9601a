"""Small real models from other libraries, each with the call that explains it."""

import io
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

import seaglass

STEPS, FEATURES, HORIZON = 16, 4, 2


@dataclass(frozen=True)
class Foreign:
    predict: Callable[[NDArray], NDArray]
    """The library's own prediction for (subjects, steps, features). The peers explain this."""
    explain: Callable[..., seaglass.Explanation]
    """Takes the same array, and the options of `seaglass.explain`."""
    reference: float = 0.0
    subjects: int = 20
    """To explain: fewer for a slow model."""


def series(subjects: int, seed: int = 0) -> tuple[NDArray, NDArray]:
    """Autoregressive series, and a label that depends on a trend and on an interaction."""
    x = np.random.default_rng(seed).normal(size=(subjects, STEPS, FEATURES)).astype(np.float32)
    for step in range(1, STEPS):
        x[:, step] = 0.7 * x[:, step - 1] + 0.7 * x[:, step]
    score = x[:, -4:, 0].mean(1) - x[:, :4, 0].mean(1) + x[:, -1, 1] * x[:, -3, 2]
    return x, (score > 0).astype(int)


def flat(x: NDArray) -> NDArray:
    return x.reshape(len(x), -1)


def lightgbm(x: NDArray, y: NDArray) -> Foreign:
    import lightgbm

    options = {"objective": "binary", "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(flat(x), y), 100)

    def model(x):
        return booster.predict(x.reshape(len(x), -1))

    return Foreign(model, partial(seaglass.explain, model))


def scikit_learn(x: NDArray, y: NDArray) -> Foreign:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(50, random_state=0).fit(flat(x), y)

    def model(x):
        return forest.predict_proba(x.reshape(len(x), -1))[:, 1]

    return Foreign(model, partial(seaglass.explain, model))


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.head = torch.nn.GRU(FEATURES, 32, batch_first=True), torch.nn.Linear(32, 1)

    def forward(self, x):
        return self.head(self.gru(x)[0][:, -1]).sigmoid()


def onnx_runtime(x: NDArray, y: NDArray) -> Foreign:
    import onnxruntime

    module = Recurrent()
    optimizer = torch.optim.Adam(module.parameters(), 0.01)
    for _ in range(30):
        optimizer.zero_grad()
        (module(torch.from_numpy(x))[:, 0] - torch.from_numpy(y)).square().mean().backward()
        optimizer.step()
    axes = {"input_names": ["x"], "dynamic_axes": {"x": [0]}, "dynamo": False}
    torch.onnx.export(module, (torch.from_numpy(x[:1]),), file := io.BytesIO(), **axes)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file.getvalue(), options)

    def model(x):
        return session.run(None, {"x": x})[0]

    return Foreign(model, partial(seaglass.explain, model))


def keras(x: NDArray, y: NDArray) -> Foreign:
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input(x.shape[1:]),
            layers.Conv1D(16, 3, activation="relu"),
            layers.Dropout(0.1),
            layers.GlobalMaxPooling1D(),
            layers.Dense(1, "sigmoid"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy")
    model.fit(x, y, epochs=5, batch_size=100, verbose=0)
    return Foreign(model.predict_on_batch, partial(seaglass.explain, model))


def aeon(x: NDArray, y: NDArray) -> Foreign:
    from aeon.classification.convolution_based import RocketClassifier
    from sklearn.linear_model import LogisticRegression

    rocket = RocketClassifier(n_kernels=50, estimator=LogisticRegression(), random_state=0)
    rocket.fit(x.transpose(0, 2, 1), y)

    def explain(x, **options):
        x = x.transpose(0, 2, 1)  # as aeon's users hold it
        return seaglass.explain(rocket.predict_proba, x, channels_first=True, **options)

    return Foreign(lambda x: rocket.predict_proba(x.transpose(0, 2, 1)), explain)


def pypots(x: NDArray, y: NDArray) -> Foreign:
    from pypots.classification import BRITS

    gaps = np.random.default_rng(0).random(x.shape) < 0.3
    brits = BRITS(STEPS, FEATURES, 2, 16, batch_size=4096, epochs=5, device="cpu", verbose=False)
    brits.fit({"X": np.where(gaps, np.nan, x), "y": y})

    def model(x):
        return brits.predict_proba({"X": x})

    explain = partial(seaglass.explain, model, reference=np.nan)
    return Foreign(model, explain, np.nan, subjects=3)


def darts(x: NDArray, y: NDArray) -> Foreign:
    from darts import TimeSeries
    from darts.models import TiDEModel

    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    tide = TiDEModel(
        STEPS, HORIZON, hidden_size=32, batch_size=4096, n_epochs=5, pl_trainer_kwargs=quiet
    )
    tide.fit(TimeSeries.from_values(x[:40].reshape(-1, FEATURES)))

    def forecast(x):
        return np.stack(
            [s.values() for s in tide.predict(HORIZON, [*map(TimeSeries.from_values, x)])]
        )

    return Foreign(forecast, partial(seaglass.explain, forecast), subjects=4)


def patchtst(x: NDArray, y: NDArray) -> Foreign:
    from transformers import PatchTSTConfig, PatchTSTForPrediction

    config = PatchTSTConfig(
        num_input_channels=FEATURES,
        context_length=STEPS,
        prediction_length=HORIZON,
        patch_length=4,
        patch_stride=4,
        d_model=16,
        ffn_dim=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        channel_attention=True,
        init_std=0.3,  # with the default weights it is all but linear
    )
    model = PatchTSTForPrediction(config).eval()

    @torch.inference_mode()
    def predict(x):
        return model(past_values=torch.from_numpy(x)).prediction_outputs.numpy()

    return Foreign(predict, partial(seaglass.explain, model, output="prediction_outputs"))


MODELS = {
    "LightGBM, 100 trees": lightgbm,
    "scikit-learn, random forest": scikit_learn,
    "ONNX Runtime, GRU": onnx_runtime,
    "Keras, CNN": keras,
    "aeon, ROCKET": aeon,
    "PyPOTS, BRITS": pypots,
    "darts, TiDE": darts,
    "Hugging Face, PatchTST": patchtst,
}
