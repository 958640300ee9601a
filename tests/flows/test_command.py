import shlex
import subprocess

import pytest

from seaglass_flows import cli, services
from seaglass_flows.cli import app, command_for
from seaglass_tasks.command import command_of
from seaglass_tasks.settings.explain import ExplainSettings


def test_a_shell_turns_the_offered_command_back_into_the_runs_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, code = "it's $HOME `x`.csv", "my model.py"
    for name in (data, code):
        (tmp_path / name).touch()
    flags = {"at": "-5", "group": ["a b=c,d", "e=f"], "log_odds": True, "per_step": False}
    flags |= {"tolerance": 1e-5, "date_order": "day-first", "seed": 3}
    run = ExplainSettings(data=data, model=f"{code}:load", subjects=["7"], out="run", **flags)
    script = command_of(run).replace("seaglass explain", shlex.join(["printf", r"%s\0"]), 1)
    words = subprocess.check_output(["sh", "-c", script], text=True).split("\0")[:-1]

    again = []
    parser = type(app)(default_parameter=app.default_parameter, result_action="return_value")
    parser.default(command_for(ExplainSettings, again.append))
    parser(words, exit_on_error=False)
    model = f"{tmp_path / code}:load"
    assert again == [ExplainSettings(data=str(tmp_path / data), model=model, **flags)]


@pytest.mark.parametrize(
    "line",
    [
        "a.csv --model m --subjects A B",
        "a.csv --subjects A --subjects B --model m",
        "--model m --subjects A --subjects B a.csv",
    ],
)
def test_a_flag_takes_several_values_but_not_the_table(line, monkeypatch):
    started = []
    monkeypatch.setattr(services, "run_flow", started.append)
    assert cli.run_command(["explain", *line.split()]) == 0
    assert started == [ExplainSettings(data="a.csv", model="m", subjects=["A", "B"])]
