"""What a private run promises: the contents of privacy.json, and the same in plain words."""

import datetime as dt
import math
import secrets
from typing import Literal

from pydantic import Field

from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.accounting.mechanisms import Gaussian, Mechanism, NoisySize, SampledGaussian
from seaglass.settings import Settings

RANKING = "ranking"  # the method that trains no model


class LedgerEntry(Settings):
    """Where the ledger holds a run's charges."""

    dataset: str
    run: str
    """The run's random name in the ledger, which also holds any draws of failed attempts."""

    @classmethod
    def new(cls, dataset: str) -> "LedgerEntry":
        """For a run that has not been charged yet."""
        return cls(dataset=dataset, run=secrets.token_hex(16))


class Guarantee(Settings):
    """A private run's promise: `epsilon` and `delta`, with `statement()` in plain words."""

    format: Literal[1] = 1
    method: str
    unit: str
    """The column that names what is protected."""
    neighbouring_relation: Literal["add or remove one unit"] = "add or remove one unit"
    epsilon: float
    """What the run spent, which is at most what it was given."""
    delta: float = Field(gt=0, lt=1)
    """The δ at which `epsilon` holds."""
    size: int
    """The number of units that the run was planned for: declared, or a noisy count."""
    mechanisms: list[Mechanism]
    ledger: LedgerEntry | None = None
    size_is: Literal["noisy", "declared"] | None = None
    """Where `size` came from. Files from release 0.1.0 lack this, `date` and `model`."""
    date: str | None = None
    """The day, in UTC, on which the private work ended, such as 2027-01-31."""
    model: str | None = None
    """The model that was trained or explained, in words."""

    def recomputed_epsilon(self) -> float:
        """What its mechanisms cost, to check `epsilon` against."""
        return epsilon_of(self.mechanisms, self.delta)

    def statement(self) -> list[str]:
        """Paragraphs of plain text."""
        odds = f" ≈ {math.exp(self.epsilon):,.2f}" if self.epsilon < 20 else ""
        ranks = self.method == RANKING
        released = "the ranking, its intervals" if ranks else "the model, its scores"
        public = (
            "the model or the reference" if ranks else "the public and test tables or the schema"
        )
        paragraphs = [
            f"This {self.method} run is differentially private with ε = {round_up(self.epsilon)} "
            f"and δ = {self.delta:g}. It protects each {self.unit!r}, with all of its rows.",
            self._particulars(),
            f"Had any one {self.unit!r} been added to the private table or removed from it, the "
            f"chance of any result would differ by a factor of at most e^ε{odds}, plus δ. "
            f"That covers {released}, and all else in the run's folder, logs and "
            "tracking. It does not hide what holds for the population as a whole.",
            f"It does not cover {public}, predictions and "
            "explanations for private subjects, diagnostics, or settings that were chosen by "
            "looking at the private table. Every other run on the same units adds to the cost.",
            "The names of the table's columns are taken as public. A text file's records are those "
            "that CSV's quoting defines: a quoted cell of many lines is one record, and a quote "
            "that one record leaves open and a later one closes joins the lines between them.",
            "The guarantee does not cover time, which grows with the data. The records show when "
            "the run began, when it had read the private table and when its private work ended, "
            "and no time in between. Whoever can watch its machines, its Dask dashboard or its "
            "ledger while it runs can see its pace and memory.",
        ]
        if self.epsilon > 14:
            paragraphs.append("An ε this large is a weak guarantee.")
        if self.delta * self.size > 0.1:
            paragraphs.append(
                f"δ should be well below 1 / {self.size:,}, about the number of units, and it "
                "is not."
            )
        return paragraphs

    def _particulars(self) -> str:
        size = {
            "noisy": "a noisy count and not the true number",
            "declared": "as declared",
            None: "declared or a noisy count",
        }
        said = [
            self.model and f"It concerns {self.model}.",
            self.date and f"It was made on {self.date} (UTC).",
            f"It was charged to the dataset {self.ledger.dataset!r}." if self.ledger else None,
            f"It was planned for {self.size:,} units, {size[self.size_is]}.",
        ]
        return " ".join(filter(None, said))


def today() -> str:
    """The `date` of a guarantee that is made now."""
    return dt.datetime.now(dt.UTC).date().isoformat()


def spending(mechanisms: list[Mechanism], delta: float) -> list[dict[str, str]]:
    """A row of text for each mechanism."""
    return [
        {
            "released": mechanism.purpose,
            "noise": _noise_in_words(mechanism),
            "ε alone": round_up(epsilon_of([mechanism], delta)),
        }
        for mechanism in mechanisms
    ]


def round_up(epsilon: float, decimals: int = 4) -> str:
    """Never less than the truth."""
    scale = 10**decimals
    return f"{math.ceil(round(epsilon * scale, 6)) / scale:.10g}" if epsilon < math.inf else "∞"


def _noise_in_words(mechanism: Mechanism) -> str:
    if isinstance(mechanism, NoisySize):
        return f"Laplace, scale {1 / mechanism.epsilon:.4g}"
    times = f", {mechanism.repeats:,} times" if mechanism.repeats != 1 else ""
    if isinstance(mechanism, SampledGaussian):
        return f"Gaussian, {mechanism.noise:.4g} × the clip, at rate {mechanism.rate:.4g}{times}"
    law = "Gaussian, σ" if isinstance(mechanism, Gaussian) else "Laplace, scale"
    return f"{law} {mechanism.noise:.4g}{times}"
