"""The folder in which Seaglass keeps its state."""

import os
from pathlib import Path


def home() -> Path:
    """SEAGLASS_HOME, or ~/.seaglass. It is made if need be, for its owner alone."""
    folder = Path(os.environ.get("SEAGLASS_HOME") or "~/.seaglass").expanduser().resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
