"""A user's own model, with the preprocessing that feeds it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, Literal

import numpy as np
import pandas as pd
from torch import Tensor, nn

from seaglass.attribution.arrays import Precision
from seaglass.data.cohort import Cohort
from seaglass.errors import InputError
from seaglass.models.encoding import Encoding
from seaglass.models.inputs import Inputs
from seaglass.models.sequence import SequenceModel
from seaglass.settings import ReadOptions


@dataclass(frozen=True, kw_only=True, repr=False)
class OwnModel(SequenceModel):
    """Your own model and its preprocessing, to predict and explain raw tables as a `Model` does.

        def prepare(table):
            return seaglass.Inputs(table[columns].fillna(0), sources=columns)

        model = seaglass.OwnModel(module=net, prepare=prepare, subject="id", time="day")
        model.explain(table, players="features").report("report.html")

    A flow takes a function that returns one, as FILE.py:FUNCTION.

    Attributes:
        module: a torch module, which gets tensors, or any other callable, which gets NumPy arrays.
            It maps (batch, steps, inputs) to (batch[, steps][, outputs...]).
        prepare: from the whole raw table, sorted by subject and time, to `seaglass.Inputs`.
        subject, time: the table's columns that name and order the rows.
        gives: "logits" become probabilities, by the sigmoid for one output and by softmax for
            several. "probabilities" and "values", the default, stay as they are.
        outputs: the outputs' names; for a forecast, a list for each axis, [horizons, targets].
        reference: the inputs that stand for absent features: a row, a number such as NaN, or a dict
            of these by argument. By default the mean of the table's; for codes the most common
            one, and NaN for an input that holds NaN.
        scale: the spread of a regression's target, for instance importance. By default 1 for
            outputs in [0, 1], and otherwise their standard deviation over the whole table.
        per_step: whether the output's second axis is the steps, where probing cannot tell.
        output: the key, attribute or position that holds the module's result.
        channels_first: whether the module takes (batch, inputs, steps). `prepare` still gives rows.
        label: the column that it predicts, for the report's wording.
        codes: columns of a file that are read as text, so that 250.10 is not 250.1.
        by_subject: declares that `prepare` treats each subject alone, with no statistic of the
            table. A flow may then give it a large table in parts, on the workers.
    """

    module: Callable[..., Any]
    prepare: Callable[[pd.DataFrame], Inputs]
    subject: str
    time: str
    gives: Literal["values", "probabilities", "logits"] = "values"
    outputs: Sequence[Any] | None = None
    reference: Any = None
    scale: float | None = None
    per_step: bool | None = None
    output: str | int | None = None
    channels_first: bool = False
    label: str = ""
    codes: Sequence[str] = ()
    by_subject: bool = False

    private, windows, trusted = False, False, False  # as far as Seaglass knows

    def __post_init__(self) -> None:
        if self.gives not in ("values", "probabilities", "logits"):
            raise InputError(f"gives must be values, probabilities or logits, not {self.gives!r}.")

    @property
    def opaque(self) -> bool:
        """Whether the module is any other callable than a torch module."""
        return not isinstance(self.module, nn.Module)

    def read(self, table: pd.DataFrame, options: ReadOptions) -> Cohort:
        """The table with all its columns, sorted."""
        cohort = Cohort.of(table, self.subject, self.time, options)
        names = {cohort.subject: self.subject, cohort.time: self.time}
        return Cohort(cohort.rows.rename(columns=names), self.subject, self.time, cohort.lengths)

    def inputs(self, cohort: Cohort) -> Encoding:
        """`prepare`'s result, checked, with the table's own column names."""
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
        return inputs.encode(cohort, self._precision())

    def static_columns(self, cohort: Cohort, sources: Sequence[str]) -> list[str]:
        """Those that are constant within every subject: its training table is not known."""
        return [name for name in set(sources) if cohort.is_static(cohort.rows[name])]

    def importance_scale(self, log_odds: bool) -> float | None:
        """The field `scale`."""
        return self.scale

    def own_reference(self, statistic: str | None) -> tuple[Any, str] | None:
        """The field `reference`, unless a statistic is asked for."""
        if self.reference is None or statistic:
            return None
        return self.reference, "the reference that the model's function gives"

    def code_parts(self) -> list[object]:
        """The functions and classes whose source decides its outputs."""
        return [self.prepare, self.module, *map(type, self._torch_parts())]

    def weights_hash(self) -> str:
        """Of a torch module's weights, and of how its outputs are read."""
        found = hashlib.sha256(repr((self.gives, self.outputs, self.scale)).encode())
        if self.output is not None or self.channels_first:
            found.update(repr((self.output, self.channels_first)).encode())
        if isinstance(self.module, nn.Module):
            for weight in self.module.state_dict().values():
                found.update(_as_bytes(weight))
        return found.hexdigest()

    def attributes_hash(self) -> str:
        """Of the module's layout, and of the plain values that it holds outside its weights."""
        found = hashlib.sha256(b"" if self.opaque else repr(self.module).encode())
        for part in self._torch_parts():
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

    def _torch_parts(self) -> list[nn.Module]:
        return list(self.module.modules()) if isinstance(self.module, nn.Module) else []

    def _precision(self) -> Precision:
        """A torch module's own. Other callables get each input as `prepare` left it."""
        if not isinstance(self.module, nn.Module):
            return None
        double = any(weight.element_size() == 8 for weight in self.module.parameters())
        return np.float64 if double else np.float32


def _as_bytes(value: object) -> bytes:
    """Numbers, text, arrays and collections of them. Other objects have no lasting form."""
    if isinstance(value, Tensor):
        value = value.detach().cpu().to_dense().double().numpy()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.tobytes()
    if isinstance(value, list | tuple | dict):
        return b",".join(map(_as_bytes, value.items() if isinstance(value, dict) else value))
    return repr(value).encode() if isinstance(value, Number | str) else b""
