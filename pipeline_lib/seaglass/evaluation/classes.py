"""Which of a label's classes a model's outputs stand for."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.columns import Label
from seaglass.data.inference import NEGATIVE_WORDS
from seaglass.errors import InputError
from seaglass.evaluation.request import ScoringArguments
from seaglass.io.levels import level_codes, to_levels
from seaglass.io.values import numbers_of
from seaglass.models.sequence import SequenceModel

ZERO_ONE = ["0", "1"]


def is_positive(name: str, label: Label) -> bool:
    """Whether this is the class whose probability the model gives."""
    return label.task == "binary" and _places([name], label.classes)[0] == 1


def own_label(
    model: SequenceModel, cells: pd.Series, predictions: pd.DataFrame, asked: ScoringArguments
) -> tuple[Label, pd.Series, NDArray]:
    """For a model that has no schema: the label as its outputs show it to be, and both of those."""
    name, outputs, predicted = str(cells.name), list(predictions.columns), predictions.to_numpy()
    classes = _classes(cells, outputs, model, asked.positive)
    if not classes:
        cells = numbers_of(
            cells, asked, ", or name the class that the model predicts in `positive`"
        )
    else:
        known = predicted[np.isfinite(predicted).all(1)]
        if ((known < 0) | (known > 1)).any() or (
            len(outputs) > 1 and not np.allclose(known.sum(1), 1, atol=0.01)
        ):
            raise InputError(
                f"The label {name!r} holds classes, but the model's outputs are not their "
                "probabilities. If they are log-odds, make the model with `gives='logits'`."
            )
        if len(unknown := cells[cells.notna() & (_places(cells, classes) < 0)]):
            raise InputError(
                f"The label {name!r} has the class {str(unknown.iloc[0])!r}, but the model's "
                f"outputs stand for {classes}. Give the model a class's name for each of its "
                "`outputs`, or correct the label."
            )
        if len(outputs) == 2:
            predicted = predicted[:, [outputs.index(classes[1])]]
        cells = pd.Series(pd.array(classes, "str").take(_places(cells, classes), allow_fill=True))
    label = Label(
        name=name,
        task="regression" if not classes else "binary" if len(classes) == 2 else "multiclass",
        by_subject=True,
        classes=classes,
        as_written=True,
    )
    return label, cells, predicted


def _classes(
    cells: pd.Series, outputs: list[str], model: SequenceModel, positive: str | None
) -> list[str]:
    """The classes that the outputs stand for, a positive one last; none for a regression."""
    if len(outputs) > 1:
        if positive is None:
            return (
                outputs[::-1]
                if len(outputs) == 2 and outputs[1].casefold() in NEGATIVE_WORDS
                else outputs
            )
        if len(outputs) > 2 or (place := _places([positive], outputs)[0]) < 0:
            raise InputError(
                f"`positive` must be one of two outputs, but the model's are {outputs}. "
                "Correct it or leave it out."
            )
        return outputs if place else outputs[::-1]
    found = to_levels(cells.dropna().drop_duplicates())
    if positive is None and (_places(cells.dropna(), ZERO_ONE) >= 0).all():
        return ZERO_ONE
    if positive is None and model.gives == "values":
        return []
    chosen = outputs[0] if positive is None else positive
    others = found[_places(found, [chosen]) < 0]
    unnamed = positive is None and (model.outputs is None or len(others) == len(found))
    if unnamed or others.str.casefold().nunique() > 1:
        raise InputError(
            f"The model gives one probability, and the label {cells.name!r} has the classes "
            f"{sorted(found)[:5]}. It needs two, with the one that is predicted in `positive`."
        )
    return [others.iloc[0] if len(others) else f"not {chosen}", chosen]


def _places(cells: pd.Series | list[str], classes: list[str]) -> NDArray:
    return level_codes(pd.Series(cells), classes, as_written=True)
