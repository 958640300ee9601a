"""What every flow takes."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, ConfigDict, Field

from seaglass.settings import Seeded, Settings
from seaglass_tasks.runs.home import cluster_profiles
from seaglass_tasks.settings.form import FormSettings

_CREDENTIALS = r".*://(?:[^/]*:[^/]*@|.*\?.*=)"


def _without_credentials(location: str) -> str:
    if re.match(_CREDENTIALS, location):
        raise ValueError(
            "a location is logged, so it may hold no password or signed query; "
            "put credentials in the environment"
        )
    return location


# The pattern lets Prefect refuse a credential before it stores the parameter.
Location = Annotated[
    str,
    Field(min_length=1, json_schema_extra={"pattern": f"^(?!{_CREDENTIALS})"}),
    AfterValidator(_without_credentials),
]


def _offer_profiles(schema: dict[str, Any]) -> None:
    if profiles := cluster_profiles():
        schema["enum"] = list(dict.fromkeys(["default", "local", *profiles]))


class RunSettings(FormSettings, Seeded):
    """The settings that every flow has. `run_flow` takes any subclass."""

    model_config = ConfigDict(hide_input_in_errors=True)

    flow: ClassVar[str]
    """The command's name; the flow is `seaglass_flows.<name>.<name>`, with _ for -."""
    reads: ClassVar[tuple[str, ...]] = ()
    """The fields that name input files. The first is the command's positional argument."""
    private: ClassVar[bool] = False
    """Whether nothing derived from the data, not even its fingerprint, may enter the folder."""

    out: Location | None = None
    """The run's folder: a path or an fsspec URL. By default a new one."""
    overwrite: bool = False
    """Replace a different run that the folder holds."""

    @property
    def inputs(self) -> list[str]:
        """The locations of all the files that the run reads."""
        values = [getattr(self, name) for name in self.reads if getattr(self, name)]
        return [one for value in values for one in ([value] if isinstance(value, str) else value)]

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that decide the result. Inputs count by their content, not by their name.

        Defaults are left out, or a release that adds a setting would make every run another.
        """
        elsewhere = {"out", "overwrite", "cluster", "workers", *self.reads}
        given = [name for name in self.reads if getattr(self, name)]
        return {
            "flow": self.flow,
            "given": given,
            **self.model_dump(mode="json", exclude=elsewhere, exclude_defaults=True),
        }


class ClusterSettings(Settings):
    """For flows that fan out over Dask."""

    cluster: str = Field(default="default", json_schema_extra=_offer_profiles)
    """A profile from clusters.toml, or `local`. `default` is DASK_SCHEDULER_ADDRESS, or local."""
    workers: int | None = Field(default=None, ge=1, le=10_000)
    """Workers for a cluster that the run starts itself. By default one a core, or the profile's."""
