"""The settings of the pate flow."""

from seaglass.privacy.pate.options import Ensemble
from seaglass_tasks.settings.private import PrivateSettings
from seaglass_tasks.settings.run import ClusterSettings, Location


class PateSettings(ClusterSettings, Ensemble, PrivateSettings):
    """Train a differentially private model with PATE."""

    flow = "pate"

    public: Location
    """A table like DATA that is public; labels optional. The student learns from its rows."""
