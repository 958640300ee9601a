"""What the private flows read and check before anything is charged."""

from seaglass.errors import InputError
from seaglass.locations import resolved
from seaglass.privacy.accounting.epsilon import check_budget
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.inputs.reader import PrivateReader
from seaglass.privacy.inputs.sources import private_reader, read_public
from seaglass_tasks.runs.home import work_root
from seaglass_tasks.runs.storage import lies_within, same_content
from seaglass_tasks.settings.private import PrivateSettings
from seaglass_tasks.task import task


@task
def load_public(settings: PrivateSettings) -> Public:
    """Read the public files and DATA's header, and refuse what they show to be wrong."""
    check_budget(settings.epsilon, settings.delta)
    require_work_apart(settings.out)
    private = [at for at in (settings.data, settings.static) if at]
    for name in ("public", "test", "schema"):
        location = getattr(settings, name)
        if location and any(same_content(at, location) for at in private):
            raise InputError(
                f"{location} is the private table itself, and what is read from it is released "
                "without noise. Give a file that is public, or describe the columns in `schema`."
            )

    return read_public(
        settings,
        settings,
        settings,
        private=settings.data,
        unit=settings.unit,
        schema=settings.schema,
        public=settings.public,
        test=settings.test,
        static=settings.static,
    )


def require_work_apart(out: str | None) -> None:
    """A private run's folder is released, so it may not hold the work in progress."""
    if out and lies_within(work_root(), resolved(out)):
        raise InputError(f"`out` would hold the private work folder {work_root()}. Choose another.")


def reader_of(settings: PrivateSettings, public: Public) -> PrivateReader:
    """How to read DATA silently, by the public rules."""
    static = settings.static and str(resolved(settings.static))
    return private_reader(str(resolved(settings.data)), public, settings.unit, static)
