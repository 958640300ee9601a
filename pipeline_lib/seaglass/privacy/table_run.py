"""What both methods do around their training on a table: hold out, count, calibrate and score."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from seaglass.errors import InputError
from seaglass.models.model import Model
from seaglass.models.scores import scores
from seaglass.privacy import calibration, held_out
from seaglass.privacy.accounting.guarantee import round_up
from seaglass.privacy.accounting.mechanisms import Mechanism
from seaglass.privacy.inputs.intake import PrivateData
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.options import Privacy
from seaglass.privacy.run import Charges, Draws, PrivateRun, Release
from seaglass.privacy.scored import Scored
from seaglass.privacy.sealed import sealed
from seaglass.privacy.size import largest_near_nothing, recount_mechanism, size_mechanism

ASSUMED_SIZE = 10_000  # for a plan that is made before any count


class TableRun(PrivateRun):
    """A run that trains on a private table. Making one pays for counting its units.

    `training`, `held_out` and `key` are private. The secret `key` decides who is held out.
    """

    def __init__(
        self,
        privacy: Privacy,
        public: Public,
        data: PrivateData,
        key: bytes,
        charges: Charges | None = None,
        draws: Draws | None = None,
    ) -> None:
        super().__init__(privacy.epsilon, privacy.delta, charges, draws)
        self.public, self.key = public, key
        if public.note:
            self.summary.append(f"Shaped as the public table is. {public.note}")
        self.unit = privacy.unit or public.schema.subject
        aside = np.zeros(len(data.units), bool)
        if public.test is None:
            aside = data.places(key, "held out") < held_out.SHARE
        self.training, self.held_out = data.take(~aside), data.take(aside)

        counted = self._count_fitting(data.size, privacy.size)
        self.units = privacy.size or counted
        self.size = _training_size(self.units, public)
        """The number of training units to plan for."""
        self.estimates = pd.DataFrame()
        """Without a test table, `finish` leaves each noisy score's `value, low, high` here."""
        self._size_is = "declared" if privacy.size else "noisy"
        if not privacy.size:
            self.summary.append(
                f"A noisy count found about {counted:,} units. Every number of private units in "
                "this run follows from it, and so is noisy too."
            )

    @property
    def left(self) -> float:
        """The ε for training: what counting has left, less calibration's share."""
        label = self.public.schema.label
        return calibration.left_for_training(label, self.size, super().left, self.delta)

    def finish(self, model: Model, method: str) -> Model:
        """The calibrated model, with its scores and its guarantee. This ends the private work.

        The network's logits may have any level and scale.
        """
        model = self._calibrated(model)
        found = {f"test_{name}": value for name, value in self._scores(model).items()}
        guarantee = self.guarantee(method, self.unit, self.units)
        words = f"the {model.design.architecture} model that predicts {model.label!r}"
        guarantee = guarantee.model_copy(update={"model": words, "size_is": self._size_is})
        return replace(model, scores=found, guarantee=guarantee, summary=" ".join(self.summary))

    @sealed
    def _calibrated(self, model: Model) -> Model:
        label, rows = model.schema.label, self.public.rows
        many_rows = _many_rows(self.unit, self.public)
        noise = calibration.calibration_mechanism(
            self.mechanisms, many_rows, self.epsilon, self.delta, bool(rows)
        )

        def fit() -> Release:
            scored = Scored.of(model.network, self.training, label)
            if rows:
                reference, rest = calibration.public_reference(model.network, rows, label), noise
            else:
                reference, rest = calibration.noisy_reference(scored, label, noise)
            scale, shift = calibration.noisy_line(scored, reference, self.size, rest)
            return {"scale": scale, "shift": shift}

        line = self.draw("calibration", [noise], fit)
        self.summary.append("Noisy sums from the training units calibrated the predictions.")
        network = calibration.calibrated(model.network, float(line["scale"]), line["shift"])
        return replace(model, network=network)

    @sealed
    def _scores(self, model: Model) -> dict[str, float]:
        label = model.schema.label
        if self.public.test is not None:
            return scores(model.network, self.public.test, label)
        noise = held_out.scores_mechanism(label, super().left, self.delta)

        def add_up() -> Release:
            scored = Scored.of(model.network, self.held_out, label)
            return {"sums": held_out.noisy_sums(scored, label, noise)}

        sums = self.draw("held-out", [noise], add_up)["sums"]
        self.estimates = held_out.estimates(sums, label, noise.noise)
        values = self.estimates["value"].drop(["mean_predicted", "mean_observed"], errors="ignore")
        found = {str(name): float(value) for name, value in values.items()}
        self.summary.append(
            "The scores are noisy estimates from held-out units."
            if found
            else "Too few units were held out for a score to show through the noise. Give `test`."
        )
        return found

    def _count_fitting(self, units: int, declared: int | None) -> int:
        if size := self.count_clearly(units, declared):
            return size
        mechanism = recount_mechanism(self.epsilon)
        schema, label = self.public.schema, self.public.schema.label
        expected = f"one of {label.classes}" if label.classes else "a number"
        raise InputError(
            f"By a noisy count, at most {largest_near_nothing(mechanism):,} units of the private "
            f"table fit the schema from {self.public.source}, and perhaps none. A unit needs a "
            f"{label.name!r} that is {expected}, and a {schema.time!r} that can be read: dates "
            "such as 13/02/2020 need `date_order`. Correct the schema or the table; one that "
            "really is so small needs a larger `epsilon`. Nothing was trained, and counting cost "
            f"ε = {round_up(self.spent)}."
        )


def expected_mechanisms(
    privacy: Privacy, public: Public, plan: Callable[[int, float], Sequence[Mechanism]]
) -> list[Mechanism]:
    """What a run would draw, without counting. `plan(size, epsilon)` gives the method's part."""
    count = size_mechanism(privacy.epsilon, privacy.size)
    size = _training_size(privacy.size or ASSUMED_SIZE, public)
    left = privacy.epsilon - count.epsilon
    label, delta = public.schema.label, privacy.delta
    trained = [count, *plan(size, calibration.left_for_training(label, size, left, delta))]
    many_rows = _many_rows(privacy.unit or public.schema.subject, public)
    calibrating = calibration.calibration_mechanism(
        trained, many_rows, privacy.epsilon, delta, bool(public.rows)
    )
    scoring = held_out.scores_mechanism(label, left, delta)
    return [*trained, calibrating, *[scoring] * (public.test is None)]


def _many_rows(unit: str, public: Public) -> bool:
    return unit != public.schema.subject or not public.schema.label.by_subject


def _training_size(units: int, public: Public) -> int:
    return max(1, round(units * (1 - held_out.SHARE))) if public.test is None else units
