"""A trained network with its schema, and its saved form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import safetensors.torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seaglass.data.cohort import Cohort
from seaglass.data.drift import Drift
from seaglass.data.partitions import Partitioned
from seaglass.data.schema import Schema
from seaglass.data.shaping import Shaping
from seaglass.models.architectures import architecture
from seaglass.models.architectures.blend import Blend
from seaglass.models.encoding import Encoding
from seaglass.models.networks import build_network, is_timed, logits_of
from seaglass.models.saved import Folder, load_as, write_model
from seaglass.models.scores import to_predictions
from seaglass.models.seeding import seeded
from seaglass.models.sequence import SequenceModel, prediction_table
from seaglass.report import wording
from seaglass.settings import Design, ReadOptions

if TYPE_CHECKING:
    from seaglass.privacy.accounting.guarantee import Guarantee


@dataclass(frozen=True, repr=False)
class Model(SequenceModel):
    """A network that Seaglass trained, with all that it needs to read a raw table.

    model = seaglass.Model.load("runs/model")  # or seaglass.train(table, ...)
    model.predict(table)
    model.explain(table, players="features").report("report.html")
    """

    schema: Schema
    design: Design
    network: nn.Module
    private: bool = False
    """Whether it was trained with DP-SGD or PATE."""
    guarantee: "Guarantee | None" = None
    """What private training in Python promised: `.epsilon`, `.delta`, and `.statement()`."""
    scores: dict[str, float] = field(default_factory=dict)
    """Held-out scores from training in Python, such as `test_auc`. A run's are in its run.json."""
    summary: str = ""
    """From training in Python: what it predicts and how rows were held out, in words."""

    per_step, output, channels_first = None, None, False
    trusted, opaque, by_subject = True, False, True

    @property
    def subject(self) -> str:
        """The column that names each row's subject."""
        return self.schema.subject

    @property
    def time(self) -> str:
        """The column that orders a subject's rows."""
        return self.schema.time

    @property
    def label(self) -> str:
        """The column that it predicts."""
        return self.schema.label.name

    @property
    def codes(self) -> list[str]:
        """The columns whose cells are compared as they are written."""
        return self.schema.codes + (self.shaping.codes if self.shaping else [])

    @property
    def shaping(self) -> Shaping | None:
        """How its training table was made from what was recorded."""
        return self.schema.shaping

    @property
    def growth(self) -> float:
        """The schema's."""
        return self.schema.growth

    @property
    def outputs(self) -> list[str]:
        """The classes that get a probability, or for a regression the label."""
        return self.schema.label.outputs

    @property
    def windows(self) -> bool:
        """Whether it takes only whole windows of one length."""
        return self.schema.steps is not None

    @property
    def timed(self) -> bool:
        """Whether the network takes each row's `time` since its subject's first, beside `x`."""
        return is_timed(self.network)

    @property
    def gives(self) -> str:
        """What `module` gives: "logits", or for a regression "values"."""
        return "values" if self.schema.label.task == "regression" else "logits"

    @property
    def module(self) -> nn.Module:
        """The network, with a regression's output in the label's units."""
        if self.gives == "logits":
            return self.network
        device = next(self.network.parameters()).device
        in_units = nn.utils.skip_init(nn.Linear, 1, 1, device=device).requires_grad_(False)
        in_units.weight.fill_(self.schema.label.scale)
        in_units.bias.fill_(self.schema.label.mean)
        return (_Timed if self.timed else nn.Sequential)(self.network, in_units)

    def read(self, table: pd.DataFrame, options: ReadOptions) -> Cohort:
        """The schema's columns, checked and sorted."""
        return self.schema.read(table, options)

    def drift(self, cohorts: Partitioned[Cohort], allowed: bool) -> Drift:
        """Against the schema's statistics."""
        drift = Drift.of(self.schema, cohorts)
        if not allowed:
            drift.require_no_faults()
        return drift

    def predict_with_drift(
        self, table: Partitioned[pd.DataFrame], options: ReadOptions, allowed: bool
    ) -> tuple[Partitioned[pd.DataFrame], Drift]:
        """The whole table is checked before any of it is predicted for."""
        cohorts = table.then(lambda rows: self.read(rows, options))
        drift = self.drift(cohorts, allowed)
        return cohorts.then(self.predict_cohort), drift

    def inputs(self, cohort: Cohort) -> Encoding:
        """The cohort, scaled and filled as in training."""
        encoded = self.schema.encode(cohort)
        time = encoded.times() if self.timed else None
        return Encoding.of_rows(np.asarray(encoded.x), cohort.lengths, self.schema.sources, time)

    def static_columns(self, cohort: Cohort, sources: Sequence[str]) -> list[str]:
        """Those that were constant within every training subject."""
        return [feature.name for feature in self.schema.features if feature.static]

    def filling(self) -> tuple[NDArray, NDArray]:
        """As the schema fills gaps."""
        return self.schema.filling()

    def importance_scale(self, log_odds: bool) -> float | None:
        """The label's spread, which is 1 for probabilities."""
        return None if log_odds else self.schema.label.scale

    def own_reference(self, statistic: str | None) -> tuple[NDArray, str]:
        """The statistics of the training table."""
        statistic = statistic or "mean"
        row = {feature.name: feature.typical(statistic) for feature in self.schema.features}
        words = f"its training {statistic} (for a category, the most common level)"
        return self.schema.encode_reference(row), words

    def reference_inputs(self, rows: pd.DataFrame, options: ReadOptions) -> Encoding:
        """Single rows will do, even for a model of windows."""
        schema = self.schema.model_copy(update={"steps": None})
        return self.inputs(schema.read(rows, options))

    def predict_cohort(self, cohort: Cohort) -> pd.DataFrame:
        """`predict`, for a cohort from `read`."""
        logits = logits_of(self.network, self.schema.encode(cohort)).numpy()
        label = self.schema.label
        return prediction_table(cohort, to_predictions(logits, label), label.outputs)

    def save(self, folder: Folder) -> None:
        """Write model.json and weights.safetensors, for `load` or for a flow's `model`."""
        weights = {name: w.cpu().clone() for name, w in self.network.state_dict().items()}
        revision = getattr(self.network, "revision", 0)
        newer = self.shaping, self.schema.profiles, self.timed, revision
        description: dict[str, Any] = {
            "format": 2 if any(newer) else 1,
            "kind": "sequence",
            "private": self.private,
            "design": self.design.model_dump(include=set(Design.model_fields)),
            "schema": self.schema.model_dump(),
        }
        description |= {"blend": True} if self.timed else {}
        description |= {"revision": revision} if revision else {}
        guarantee = self.guarantee and self.guarantee.model_dump(mode="json")
        training = {"guarantee": guarantee, "scores": self.scores, "summary": self.summary}
        description |= {name: value for name, value in training.items() if value}
        write_model(folder, description, safetensors.torch.save(weights))

    @classmethod
    def load(cls, folder: Folder) -> "Model":
        """Open a training run's folder, or a saved model's, by its path or fsspec URL."""
        return load_as(cls, folder)

    @classmethod
    def restore(cls, description: dict[str, Any], weights: bytes) -> "Model":
        """The model from the contents of its two files."""
        schema, design = Schema(**description["schema"]), Design(**description["design"])
        kind = Blend if description.get("blend") else architecture(design.architecture)
        shape = len(schema.sources), len(schema.label.outputs), schema.steps
        with seeded(0):
            network = kind.rebuild(design, *shape, description.get("revision", 0))
        network.load_state_dict(safetensors.torch.load(weights))
        training = {name: description[name] for name in description.keys() & {"scores", "summary"}}
        if "guarantee" in description:
            from seaglass.privacy.accounting.guarantee import Guarantee  # slow to import

            training["guarantee"] = Guarantee(**description["guarantee"])
        return cls(schema, design, network.eval(), description["private"], **training)

    def _predict(self, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
        return self.predict_cohort(self.read(table, options))

    def _facts(self) -> dict[str, str]:
        scores = (f"{name} {wording.number(score)}" for name, score in self.scores.items())
        privacy = "trained with differential privacy" if self.private else ""
        return {
            "predicts": f"{self.label} ({self.schema.label.task})",
            "from": wording.some([feature.name for feature in self.schema.features]),
            "rows": f"by {self.subject} and {self.time}",
            "architecture": self.design.architecture,
            "training": self.summary,
            "scores": ", ".join(scores),
            "privacy": self.guarantee.statement()[0] if self.guarantee else privacy,
        }


class _Timed(nn.Sequential):
    """A network that reads times, and then a layer that does not."""

    def forward(self, x: Tensor, time: Tensor) -> Tensor:  # type: ignore[override]
        return self[1](self[0](x, time))


def network_for(
    schema: Schema, design: Design, dropout: float = 0, blend: bool = False
) -> nn.Module:
    """An untrained network that fits the schema. A `blend` is built around a recurrent design."""
    inputs, outputs = len(schema.sources), len(schema.label.outputs)
    build = Blend.build if blend else build_network
    return build(design, inputs, outputs, schema.steps, dropout)
