"""The command line that repeats an explanation for other subjects."""

import shlex
from pathlib import Path

from seaglass_tasks.settings.explain import ExplainSettings

OF_ONE_RUN = {"subjects", "out", "overwrite", "cluster", "workers", "share_report"}


def command_of(settings: ExplainSettings) -> str:
    """For a POSIX shell in any directory, with every flag that decides a subject's values."""
    given = settings.model_dump(exclude=OF_ONE_RUN, exclude_defaults=True)
    for name in given.keys() & {"model", *settings.reads}:
        given[name] = _from_anywhere(given[name])
    words = ["seaglass", settings.flow, given.pop("data")]
    for name, value in given.items():
        flag = f"--{name.replace('_', '-')}"
        # With "=", a value that starts with a dash is not taken for a flag.
        values = value if isinstance(value, list) else [value]
        words += [flag if each is True else f"{flag}={each}" for each in values]
    return shlex.join(words)


def _from_anywhere(location: str) -> str:
    """A local path made absolute, also in FILE.py:FUNCTION. URLs and modules stay as they are."""
    path = Path(location).expanduser()
    is_local = path.exists() or Path(str(path).rpartition(".py:")[0] + ".py").is_file()
    return str(path.absolute()) if is_local else location
