"""What a flow run's page in Prefect shows of a run: its links, its summary and its figures."""

import base64
import logging
from collections.abc import Mapping

from prefect import get_client
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.actions import LogCreate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext

from seaglass_tasks.runs.urls import as_markdown, markdown_links, markdown_table


def present_flow_run() -> FlowRun:
    """The flow run that this code is part of."""
    context = FlowRunContext.get()
    assert context and context.flow_run
    return context.flow_run


def show_links(links: Mapping[str, str]) -> None:
    """Put addresses where the page opens: in the log, dated so that they head it."""
    flow_run = present_flow_run()
    assert flow_run.created
    line = LogCreate(
        name="seaglass.run",
        level=logging.INFO,
        message="\n".join(f"{text}: {url}" for text, url in links.items()),
        timestamp=flow_run.created,
        flow_run_id=flow_run.id,
    )
    if links:
        with get_client(sync_client=True) as client:
            client.create_logs([line])


def show_summary(
    links: Mapping[str, str], paragraphs: list[str], metrics: dict[str, float]
) -> None:
    """A finished run's links, its `paragraphs` of Markdown, and its metrics."""
    show_links(links)
    scores = [markdown_table(("Metric", "Value"), metrics)] if metrics else []
    text = "\n\n".join([markdown_links(links), *paragraphs, *scores])
    create_markdown_artifact(text.strip(), description="Summary")


def show_figure(name: str, png: bytes) -> None:
    """As Markdown, since the page of an image artifact prints its whole address."""
    title = as_markdown(name.replace("_", " ").capitalize())
    image = f"![{title}](data:image/png;base64,{base64.b64encode(png).decode()})"
    create_markdown_artifact(image, description=title)


def clear_earlier_attempts() -> None:
    """A retry is the same flow run, which would keep their unfinished progress and figures."""
    if (flow_run := present_flow_run()).deployment_id:
        ours = FlowRunFilter.model_validate({"id": {"any_": [flow_run.id]}})
        with get_client(sync_client=True) as client:
            for artifact in client.read_artifacts(flow_run_filter=ours):
                client.delete_artifact(artifact.id)
