"""Any callable on NumPy arrays as a predictor: scikit-learn, LightGBM, ONNX Runtime, Keras."""

from typing import Any

from numpy.typing import NDArray

from seaglass.attribution.arrays import as_numbers
from seaglass.attribution.chunks import NUMBERS
from seaglass.attribution.predictors.predictor import Arrays, Predictor, named_parameters
from seaglass.attribution.recurrent.recurrence import Recurrence
from seaglass.errors import InputError


class CallablePredictor(Predictor):
    """Nothing is known of its insides, which may round to float32 whatever they are given."""

    costly_calls = True

    def __call__(self, arguments: Arrays, recurrence: Recurrence | None = None) -> NDArray:
        """It has no state to carry, so `recurrence` changes nothing."""
        y = self._call(arguments)
        try:
            return as_numbers(y, "The model's output")
        except InputError as error:
            raise InputError(f"{error}. For a classifier, explain `predict_proba`.") from error

    def parameters(self) -> dict[str, Any]:
        """Those of its signature. A compiled function may have none."""
        try:
            return named_parameters(self.model)
        except ValueError:
            return {}

    def size(self, steps: int, width: int) -> int:
        """Small, for few calls of up to four million inputs; but it may attend to all steps."""
        return max(steps * max(width, 8) // 8, min(steps**2 // 32, NUMBERS // 256))
