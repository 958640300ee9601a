"""The settings of the explain flow."""

from typing import Any, ClassVar, Self

from pydantic import Field, SerializationInfo, field_serializer, model_validator

from seaglass.attribution.table.request import Request
from seaglass.settings import ReadOptions, Settings
from seaglass_tasks.settings.predict import ModelSettings
from seaglass_tasks.settings.run import ClusterSettings, Location, RunSettings

_LAST_ONLY = "it is of each subject's last prediction. Leave that out, and cut the table instead"
# The settings that a private ranking cannot take, each with the reason and the remedy.
NOT_FOR_RANKING = {
    "subjects": "it would record their ids, and fail if one were absent. Give a table of only them",
    "share_report": "its report shows no subject, and is shared anyway. Leave that out",
    "data_is_public": "it takes DATA to be private. Leave one of the two out",
    "budget": "subjects with many measurements would silently be left out. Use `tolerance`",
    **dict.fromkeys(["step", "at", "since"], _LAST_ONLY),
}


class RankingTerms(Settings):
    """What makes an explanation private."""

    epsilon: float | None = Field(default=None, gt=0)
    """Release only the cohort's ranking of features, with differential privacy at this ε."""
    dataset: str | None = Field(default=None, min_length=1, max_length=200)
    """With epsilon: the name that the ledger charges. Use one name for the same people."""
    trained_on_others: bool = False
    """With epsilon: declare that the model, if not private, saw none of the people in DATA."""
    delta: float = Field(default=1e-5, gt=0, lt=1)
    """With epsilon: the guarantee's δ. Keep it well below 1 / the number of units."""
    unit: str | None = None
    """With epsilon: a column that names a larger unit to protect, such as a stay's patient."""
    size: int | None = Field(default=None, ge=1)
    """With epsilon: a public, rough number of units in DATA. By default a noisy count."""
    clip: float | None = Field(default=None, gt=0)
    """With epsilon: the most that one unit's effects may measure. By default from the model."""
    draw_again: bool = False
    """With epsilon: repeat a finished command, with new noise. The dataset is charged again."""
    dry_run: bool = False
    """With epsilon: show how ε would be spent. It reads no record and charges nothing."""


class ExplainSettings(
    ReadOptions, ClusterSettings, RunSettings, RankingTerms, Request, ModelSettings
):
    """Explain a model's predictions for a table, with Shapley values and a report."""

    flow = "explain"
    reads = ("data", "reference_file", "static")
    placed: ClassVar = {"unit": "privacy"}

    reference_file: Location | None = None
    """A table of one or more rows, in raw units, to use as the reference."""
    share_report: bool = False
    """Send the report, which shows single subjects, to MLflow too."""

    @field_serializer("subjects", when_used="json")
    def _unshared(self, subjects: list[str], info: SerializationInfo) -> list[str]:
        """Prefect and MLflow get the settings as JSON. Only the run's folder may name subjects."""
        return ["(not shared)"] if subjects and info.context != "folder" else subjects

    @model_validator(mode="after")
    def _private_or_not(self) -> Self:
        fields = type(self).model_fields
        usual = {name: each.get_default(call_default_factory=True) for name, each in fields.items()}
        given = {name for name, value in self if value != usual[name]}
        if self.epsilon is None:
            if name := next((name for name in RankingTerms.model_fields if name in given), None):
                raise ValueError(f"`{name}` is for a private ranking. Give `epsilon` too")
            return self
        if not self.dataset:
            raise ValueError("A private ranking is charged to a dataset. Name it with `dataset`")
        for name in filter(given.__contains__, NOT_FOR_RANKING):
            raise ValueError(f"A private ranking takes no `{name}`: {NOT_FOR_RANKING[name]}")
        if self.reference == "background":
            raise ValueError(
                "A reference drawn from DATA would let one subject move every other's values, "
                "which voids ε. Leave `reference` out, or give public rows as `reference_file`"
            )
        if self.players == "steps":
            raise ValueError("A private ranking is of features, not steps. Leave `players` out")
        return self


class RankingSettings(ExplainSettings):
    """The same settings once `epsilon` is given, which makes the run a private one."""

    private = True

    epsilon: float
    dataset: str

    @property
    def identity(self) -> dict[str, Any]:
        """Without `draw_again`, which asks for the same command once more."""
        return {name: value for name, value in super().identity.items() if name != "draw_again"}
