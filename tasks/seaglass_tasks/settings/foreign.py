"""What the user says about a model that someone else logged to MLflow."""

from typing import Literal

from pydantic import Field

from seaglass.settings import Settings


class ForeignSettings(Settings):
    """For an MLflow model that Seaglass did not train. Any other model knows all of this."""

    subject: str | None = None
    """For another library's MLflow model: the column that names the subject."""
    time: str | None = None
    """For such a model: the column that orders a subject's rows."""
    columns: list[str] = Field(default_factory=list)
    """For such a model: the columns that it takes, in order, unless it names them itself."""
    takes: Literal["rows", "sequences"] | None = None
    """For such a model: whether it takes single rows or whole sequences, unless it says."""
    channels_first: bool | None = None
    """For such a model: whether its sequences are (features, steps), unless it says."""
    gives: Literal["values", "probabilities", "logits"] | None = None
    """For such a model: what its output is. A classifier with predict_proba needs none."""
    output: str | None = None
    """For such a model: the key or column that holds the result, if it returns several."""
    outputs: list[str] = Field(default_factory=list)
    """For such a model: its outputs' names."""
    per_step: bool | None = None
    """For such a model: whether its output's second axis is the steps, if Seaglass asks."""

    @property
    def foreign(self) -> dict[str, object]:
        """Those of these settings that are given."""
        return self.model_dump(include=set(ForeignSettings.model_fields), exclude_defaults=True)
