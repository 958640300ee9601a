"""A trained network with its schema, and its saved form."""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
import safetensors.torch
from numpy.typing import NDArray
from torch import nn
from upath import UPath

from seaglass.data.cohort import Cohort
from seaglass.data.schema import Schema
from seaglass.models.networks import build_network, logits_of
from seaglass.models.own import Inputs
from seaglass.models.saved import read_model, write_model
from seaglass.models.scores import to_predictions
from seaglass.models.seeding import seeded
from seaglass.settings import Design, ReadOptions


def prediction_table(cohort: Cohort, predictions: NDArray, outputs: list[str]) -> pd.DataFrame:
    """(rows, outputs) as the long table of a run's folder, less the rows that hold NaN."""
    predicted = np.flatnonzero(~np.isnan(predictions).all(1))
    rows = predicted.repeat(len(outputs))
    return pd.DataFrame(
        {
            "subject": cohort.rows[cohort.subject].array.take(rows),
            "step": cohort.steps[rows],
            "time": cohort.rows[cohort.time].array.take(rows),
            "output": pd.array(outputs, "str").take(np.arange(len(rows)) % len(outputs)),
            "prediction": predictions[predicted].ravel(),
        }
    )


@dataclass(frozen=True)
class Model:
    schema: Schema
    design: Design
    network: nn.Module
    private: bool = False
    """Whether it was trained with DP-SGD or PATE."""

    per_step = None  # this and what follows let it be explained as an `OwnModel` is

    @property
    def subject(self) -> str:
        return self.schema.subject

    @property
    def time(self) -> str:
        return self.schema.time

    @property
    def label(self) -> str:
        return self.schema.label.name

    @property
    def codes(self) -> list[str]:
        return self.schema.codes

    @property
    def outputs(self) -> list[str]:
        return self.schema.label.outputs

    @property
    def scale(self) -> float:
        return self.schema.label.scale

    @property
    def gives(self) -> str:
        return "values" if self.schema.label.task == "regression" else "logits"

    @property
    def module(self) -> nn.Module:
        """The network, with a regression's output in the label's units."""
        if self.gives == "logits":
            return self.network
        in_units = nn.utils.skip_init(nn.Linear, 1, 1).requires_grad_(False)
        in_units.weight.fill_(self.scale)
        in_units.bias.fill_(self.schema.label.mean)
        return nn.Sequential(self.network, in_units)

    def read(self, table: pd.DataFrame, options: ReadOptions) -> Cohort:
        return self.schema.read(table, options)

    def inputs(self, cohort: Cohort) -> Inputs:
        return Inputs(self.schema.encode(cohort).x, self.schema.sources)

    def predict(self, table: pd.DataFrame, options: ReadOptions | None = None) -> pd.DataFrame:
        """`subject, step, time, output, prediction` for a raw long table."""
        return self.predict_cohort(self.read(table, options or ReadOptions()))

    def predict_cohort(self, cohort: Cohort) -> pd.DataFrame:
        logits = logits_of(self.network, self.schema.encode(cohort)).numpy()
        label = self.schema.label
        return prediction_table(cohort, to_predictions(logits, label), label.outputs)

    def save(self, folder: str | os.PathLike | UPath) -> None:
        weights = {name: w.cpu().clone() for name, w in self.network.state_dict().items()}
        description = {
            "kind": "sequence",
            "private": self.private,
            "design": self.design.model_dump(include=set(Design.model_fields)),
            "schema": self.schema.model_dump(),
        }
        write_model(folder, description, safetensors.torch.save(weights))

    @classmethod
    def load(cls, folder: str | os.PathLike | UPath) -> "Model":
        """Open the `model` folder of a training run."""
        description, weights = read_model(folder)
        schema, design = Schema(**description["schema"]), Design(**description["design"])
        with seeded(0):
            network = network_for(schema, design)
        network.load_state_dict(safetensors.torch.load(weights))
        return cls(schema, design, network.eval(), description["private"])


def network_for(schema: Schema, design: Design, dropout: float = 0) -> nn.Module:
    inputs, outputs = len(schema.sources), len(schema.label.outputs)
    return build_network(design, inputs, outputs, schema.steps, dropout)
