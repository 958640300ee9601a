"""The addresses of the two UIs, and text that is safe to show in them."""

import os
import re
from collections.abc import Mapping

from seaglass_tasks.runs.home import tracking_uri

PREFECT_PORT, MLFLOW_PORT, DASK_PORT = 4200, 5000, 8787  # where `seaglass up` listens by default
FOLDERS = "folders"  # the path, beside MLflow, under which it serves runs' own folders


def without_credentials(url: str) -> str:
    """A URL that is safe to show: without its user, password and query."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", url)


def mlflow_ui() -> str:
    """The address of MLflow's UI, for links."""
    served = tracking_uri().startswith("http")
    url = tracking_uri() if served else f"http://127.0.0.1:{MLFLOW_PORT}"
    return without_credentials(os.environ.get("SEAGLASS_MLFLOW_UI_URL") or url).rstrip("/")


def as_markdown(text: object) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*_\[\]<>|!#~&@$]|:(?=//))", r"\\\1", " ".join(str(text).split()))


def markdown_links(links: Mapping[str, str]) -> str:
    """Addresses by their text, on one line: MLflow fades a description after its first few."""
    return " · ".join(f"[{text}]({url})" for text, url in links.items())


def markdown_table(heading: tuple[str, str], values: dict[str, float]) -> str:
    """Named numbers as a Markdown table of two columns."""
    rows = [f"| {as_markdown(name)} | {value:.4g} |" for name, value in values.items()]
    return "\n".join([f"| {heading[0]} | {heading[1]} |", "|---|--:|", *rows])
