"""A private run's guarantee, for auditors and for readers."""

import pandas as pd

from seaglass.privacy.accounting.guarantee import Guarantee, spending
from seaglass.report import style
from seaglass.report.page import Section, write_page
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import write_json, writing
from seaglass_tasks.runs.urls import as_markdown

COMPOSITION = (
    "Counting's ε is added to the rest. Training and the held-out scores read different units, "
    "so only the dearer of the two counts. `seaglass budget verify` recomputes the total."
)


def write_statement(run: Run, guarantee: Guarantee, curve: list[float]) -> None:
    """privacy.json, privacy.md and report.html, in the folder and in MLflow."""
    statement = guarantee.statement()
    for paragraph in statement:
        run.log_summary(paragraph)
    run.log_tags({"privacy.method": guarantee.method, "privacy.unit": guarantee.unit})
    write_json(run.result("privacy.json"), guarantee.model_dump())
    with writing(run.result("privacy.md")) as file:
        file.write("\n\n".join(["# Privacy statement", *map(as_markdown, statement)]).encode())

    figure, axes = style.figure(height=2.6)
    axes.plot(curve, marker="o", color=style.BLUE)
    axes.set(xlabel="Stage of the run: a release, or an epoch", ylabel="ε spent", ylim=(0, None))
    axes.xaxis.get_major_locator().set_params(integer=True)
    figure.set_label("The ε spent after each stage of the run")
    run.log_figure("epsilon", figure)

    metrics = pd.DataFrame({"metric": name, "value": f"{v:.4g}"} for name, v in run.metrics.items())
    costs = pd.DataFrame(spending(guarantee.mechanisms, guarantee.delta))
    sections = [
        Section("The guarantee", *run.summary),
        Section("Results", metrics),
        Section("How ε was spent", costs, COMPOSITION, figure),
    ]
    with writing(run.result("report.html")) as file:
        write_page(file, f"A private model, trained with {guarantee.method}", sections)
    for name in ("privacy.json", "privacy.md", "report.html"):
        run.log_file(name)
