"""A private run's guarantee, for auditors and for readers."""

import pandas as pd

from seaglass.privacy.accounting.guarantee import Guarantee, spending
from seaglass.report import style
from seaglass.report.page import Section
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import write_json, writing
from seaglass_tasks.runs.urls import as_markdown

COMPOSITION = (
    "Counting's ε is added to the rest. Releases from the same units cost less together than "
    "their sum. Any held-out scores read other units, so only the dearer of the two parts counts. "
    "`seaglass budget verify` recomputes the total."
)


def write_statement(run: Run, guarantee: Guarantee, curve: list[float]) -> list[Section]:
    """privacy.json and privacy.md, in the folder and in MLflow. It gives the same for a page."""
    statement = guarantee.statement()
    for paragraph in statement:
        run.log_summary(paragraph)
    run.log_tags({"privacy.method": guarantee.method, "privacy.unit": guarantee.unit})
    run.log_tags({"privacy.delta": f"{guarantee.delta:g}"})  # MLflow's chart labels it 0.00
    write_json(run.result("privacy.json"), guarantee.model_dump())
    with writing(run.result("privacy.md")) as file:
        file.write("\n\n".join(["# Privacy statement", *map(as_markdown, statement)]).encode())

    figure, axes = style.figure(height=2.6)
    axes.plot(curve, marker="o", color=style.BLUE)
    axes.set(xlabel="Stage of the run: a release, or an epoch", ylabel="ε spent", ylim=(0, None))
    axes.xaxis.get_major_locator().set_params(integer=True)
    figure.set_label("The ε spent after each stage of the run")
    run.log_figure("epsilon", figure)

    for name in ("privacy.json", "privacy.md"):
        run.log_file(name)
    costs = pd.DataFrame(spending(guarantee.mechanisms, guarantee.delta))
    return [
        Section("The guarantee", *statement),
        Section("How ε was spent", costs, COMPOSITION, figure),
    ]
