"""A user's own module, with the preprocessing that feeds it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor, nn

from seaglass.attribution.arrays import as_array
from seaglass.data.cohort import Cohort
from seaglass.errors import InputError
from seaglass.io.values import find_column
from seaglass.models.inputs import Encoding, Inputs
from seaglass.models.sequence import SequenceModel
from seaglass.settings import ReadOptions


@dataclass(frozen=True, kw_only=True, repr=False)
class OwnModel(SequenceModel):
    module: nn.Module
    """From (batch, steps, inputs) to (batch[, steps][, outputs]), or a tuple that starts so."""
    prepare: Callable[[pd.DataFrame], Inputs]
    """Called once, with the whole raw table sorted by subject and time."""
    subject: str
    time: str
    gives: Literal["values", "probabilities", "logits"] = "values"
    """Logits become probabilities: by the sigmoid for one output, by softmax for several."""
    outputs: Sequence[str] | None = None
    reference: Any = None
    """A row of inputs that stands for absent features. By default the mean of the table's."""
    scale: float | None = None
    """The spread of a regression's target, for instance importance. By default, its outputs'."""
    per_step: bool | None = None
    """Whether the output's second axis is the steps. Seaglass asks if it cannot tell."""
    label: str = ""
    """The column that it predicts, for the report's wording."""
    codes: Sequence[str] = ()
    """Columns of a file that are read as text, so that 250.10 is not 250.1."""

    output, channels_first = None, False
    private, windows, trusted = False, False, False  # as far as Seaglass knows

    def read(self, table: pd.DataFrame, options: ReadOptions) -> Cohort:
        cohort = Cohort.of(table, self.subject, self.time, options)
        names = {cohort.subject: self.subject, cohort.time: self.time}
        return Cohort(cohort.rows.rename(columns=names), self.subject, self.time, cohort.lengths)

    def inputs(self, cohort: Cohort) -> Encoding:
        """`prepare`'s result, checked, as an array and the table's own column names."""
        try:
            inputs = self.prepare(cohort.rows.copy())
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"Your `prepare` failed on this table with {type(error).__name__}: {error}. "
                "Check that the table has the columns that it expects."
            ) from None
        if not isinstance(inputs, Inputs):
            raise InputError("Your `prepare` must return seaglass.Inputs(values, sources).")
        values = inputs.values
        if isinstance(values, pd.DataFrame) and not values.index.is_monotonic_increasing:
            raise InputError("Your `prepare` reordered the rows. Keep the table's order.")
        values = np.asarray(values, np.float64 if self._is_double() else np.float32)
        if values.shape != (expected := (len(cohort.rows), len(inputs.sources))):
            raise InputError(
                f"Your `prepare` gave values of shape {values.shape}, but the table's rows and "
                f"your sources make {expected}. Keep every row, and name a source for each input."
            )
        sources = [find_column(cohort.rows.columns, source) for source in inputs.sources]
        if not (finite := np.isfinite(values).all(0)).all():
            raise InputError(
                f"Your `prepare` left NaN or infinity in an input from "
                f"{sources[finite.argmin()]!r}. Fill it as you did for training."
            )
        return Encoding(values, sources)

    def importance_scale(self, log_odds: bool) -> float | None:
        """The field `scale`."""
        return self.scale

    def own_reference(self, statistic: str | None) -> tuple[NDArray, str] | None:
        """The field `reference`, unless a statistic is asked for."""
        if self.reference is None or statistic:
            return None
        return as_array(self.reference), "the reference that the model's function gives"

    def code_parts(self) -> list[object]:
        """The functions and classes whose source decides its outputs."""
        return [self.prepare, *map(type, self.module.modules())]

    def weights_hash(self) -> str:
        found = hashlib.sha256(repr((self.gives, self.outputs, self.scale)).encode())
        for weight in self.module.state_dict().values():
            found.update(_as_bytes(weight))
        return found.hexdigest()

    def attributes_hash(self) -> str:
        """Of the module's layout, and of the plain values that it holds outside its weights."""
        found = hashlib.sha256(repr(self.module).encode())
        for part in self.module.modules():
            public = [value for name, value in vars(part).items() if not name.startswith("_")]
            found.update(_as_bytes([*public, *part.buffers(recurse=False)]))
        return found.hexdigest()

    def _predict(self, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
        from seaglass.attribution.table.outputs import predict_own  # Numba is slow to import

        return predict_own(self, table, options)

    def _facts(self) -> dict[str, str]:
        return {
            "predicts": self.label,
            "rows": f"by {self.subject} and {self.time}",
            "module": getattr(self.module, "__qualname__", type(self.module).__name__),
            "gives": self.gives,
        }

    def _is_double(self) -> bool:
        return any(weight.element_size() == 8 for weight in self.module.parameters())


def _as_bytes(value: object) -> bytes:
    """Numbers, text, arrays and collections of them. Other objects have no lasting form."""
    if isinstance(value, Tensor):
        value = value.detach().cpu().to_dense().double().numpy()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.tobytes()
    if isinstance(value, list | tuple | dict):
        return b",".join(map(_as_bytes, value.items() if isinstance(value, dict) else value))
    return repr(value).encode() if isinstance(value, Number | str) else b""
