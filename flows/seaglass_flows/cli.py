"""The command line. It imports nothing heavy until a command runs."""

import gc
import inspect
import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any, get_origin, get_type_hints

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter
from pydantic import ValidationError

from seaglass import __version__
from seaglass.errors import InputError, Withheld, describe, respelt
from seaglass.settings import Settings
from seaglass_flows import budget_command
from seaglass_flows.catalog import FLOWS, SETTINGS
from seaglass_tasks.runs.home import prefect_home
from seaglass_tasks.settings.run import RunSettings
from seaglass_tasks.settings.up import UpSettings

FLAGS = {name: f"--{name.replace('_', '-')}" for name in [*SETTINGS, *UpSettings.model_fields]}

app = App(
    name="seaglass",
    help="Train models on multivariate time series, privately if need be, and explain them.",
    version=__version__,
    suppress_keyboard_interrupt=False,  # `run_command` says how to go on
    default_parameter=Parameter(negative_iterable="", negative_none=""),
)


def command_for(
    model: type[Settings], action: Callable[[Any], None], several: bool = True
) -> Callable[..., None]:
    """A function whose parameters are the model's fields, for Cyclopts to turn into flags.

    With `several`, a list's flag takes all the values that follow it.
    """

    def command(*arguments: Any, **options: Any) -> None:
        given = signature.bind(*arguments, **options).arguments
        action(model(**given))

    parameters, hints = [], get_type_hints(model)  # bare types: the model does the checking
    for name, field in model.model_fields.items():
        positional = getattr(model, "reads", ())[:1] == (name,) and field.is_required()
        default = field.get_default(call_default_factory=True)
        shown = Parameter(
            help=field.description,
            show_default=default not in (None, []) and default is not False,
            consume_multiple=1 if several and get_origin(hints[name]) is list else None,
            negative_bool="no-" if default is True else "",
        )
        parameters.append(
            inspect.Parameter(
                name,
                inspect.Parameter.POSITIONAL_ONLY if positional else inspect.Parameter.KEYWORD_ONLY,
                default=inspect.Parameter.empty if field.is_required() else default,
                annotation=Annotated[hints[name], shown],
            )
        )
    parameters.sort(
        key=lambda parameter: (parameter.kind, parameter.default is not parameter.empty)
    )
    signature = command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = model.__doc__
    return command


def run(settings: RunSettings) -> None:
    """Run the flow that takes these settings, and say where its results are."""
    from seaglass_flows.services import run_flow

    if folder := run_flow(settings):
        print(f"Results: {folder}")


def up(settings: UpSettings) -> None:
    """Start the servers, and serve the flows until interrupted."""
    os.environ["PREFECT_HOME"] = str(prefect_home())
    from seaglass_flows.servers import up

    up.up(settings)


for flow in FLOWS:
    app.command(command_for(flow, run), name=flow.flow)
app.command(command_for(UpSettings, up), name="up")
app.command(budget_command.app)


@app.command
def track(folder: str, /) -> None:
    """Send a finished run to MLflow, after an outage or to another server."""
    from upath import UPath

    from seaglass_tasks.runs import run

    print(f"Logged: {run.track(UPath(folder))}")


def run_command(arguments: list[str]) -> int:
    """Run a command line and return its exit status."""
    try:
        _dispatch(arguments)
    except ValidationError as error:
        return _fail(2, describe(error, "`{}`".format))
    except Withheld as error:
        return _fail(2, error.detail)
    except (InputError, CycloptsError) as error:
        return _fail(2, error)
    except OSError as error:
        return _fail(1, error)
    except KeyboardInterrupt:
        return _fail(130, "Interrupted. Run the same command again to finish.")
    return 0


def _dispatch(arguments: list[str]) -> None:
    def call(commands: App) -> None:
        commands(arguments, exit_on_error=False, print_error=False, result_action="return_value")

    try:
        call(app)
    except MissingArgumentError as missing:  # in `--subjects A DATA`, the flag took DATA too
        one_each = App(default_parameter=app.default_parameter, suppress_keyboard_interrupt=False)
        for flow in FLOWS:
            one_each.command(command_for(flow, run, several=False), name=flow.flow)
        try:
            call(one_each)
        except CycloptsError:
            raise missing from None


def main() -> None:
    """The `seaglass` command, which owns its process."""
    # Imports make millions of objects that never die; searching them for cycles takes seconds.
    gc.set_threshold(100_000)
    logger = logging.getLogger("seaglass")
    logger.addHandler(terminal := logging.StreamHandler())
    terminal.setFormatter(_NamingFlags())
    logger.setLevel(logging.INFO)
    # Prefect's console would repeat every state and traceback; its UI still gets them.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    for stop in (signal.SIGINT, signal.SIGTERM):  # a background job would ignore the first
        signal.signal(stop, signal.default_int_handler)
    status = run_command(sys.argv[1:])
    gc.freeze()  # or leaving would search every imported object for cycles
    sys.exit(status)


class _NamingFlags(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return respelt(super().format(record), FLAGS)


def _fail(status: int, message: object) -> int:
    print(f"seaglass: {respelt(str(message), FLAGS)}", file=sys.stderr)
    return status
