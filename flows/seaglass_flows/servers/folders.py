"""Runs' own folders, served beside MLflow so that rows about subjects need enter no store."""

from collections.abc import Iterator
from html import escape
from urllib.parse import quote

from mlflow import MlflowClient, MlflowException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send
from upath import UPath

from seaglass.errors import InputError
from seaglass_tasks.runs.contents import owned_files, read_run
from seaglass_tasks.runs.home import local_tracking_uri
from seaglass_tasks.runs.storage import lies_within
from seaglass_tasks.runs.urls import FOLDERS

HEADERS = {
    # A sandbox without allow-same-origin: a page's scripts are a stranger's to both UIs.
    "Content-Security-Policy": "sandbox allow-scripts allow-modals allow-downloads; "
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
SHOWN = {".html": "text/html", ".png": "image/png", ".json": "text/plain", ".md": "text/plain"}
CHUNK_BYTES = 2**20


def with_folders(app: ASGIApp) -> ASGIApp:
    """The application, and under FOLDERS/RUN/ the files that each MLflow run lists as its own."""
    folders = Router([Route(f"/{FOLDERS}/{{run:str}}/{{name:path}}", _respond)])

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        ours = scope["type"] == "http" and scope["path"].startswith(f"/{FOLDERS}/")
        await (folders if ours else app)(scope, receive, send)

    return answer


def _respond(request: Request) -> Response:
    name = request.path_params["name"]
    try:
        folder = _folder_of(request.path_params["run"])
        files = {path.relative_to(folder).as_posix(): path for path in owned_files(folder)}
    except (InputError, OSError) as error:
        return PlainTextResponse(str(error), 404, HEADERS)
    if not name:
        return HTMLResponse(_listing(folder, list(files)), headers=HEADERS)
    if name not in files or not lies_within(files[name].resolve(), folder.resolve()):
        return PlainTextResponse("The run's folder holds no such result.", 404, HEADERS)
    kind = SHOWN.get(files[name].suffix, "application/octet-stream")
    return StreamingResponse(_chunks(files[name]), headers=HEADERS, media_type=kind)


def _folder_of(run_id: str) -> UPath:
    try:
        folder = UPath(
            MlflowClient(local_tracking_uri()).get_run(run_id).data.tags["seaglass.folder"]
        )
    except (MlflowException, KeyError):
        raise InputError("MLflow has no such run of Seaglass.") from None
    if (read_run(folder) or {}).get("mlflow_run_id") != run_id:
        raise InputError(
            f"{folder} does not hold this run: it is unfinished, or was moved or replaced. "
            "If you moved it, run: seaglass track NEW_FOLDER"
        )
    return folder


def _listing(folder: UPath, names: list[str]) -> str:
    names.sort(key=lambda name: (not name.endswith(".html"), name.count("/"), name))
    links = "".join(f'<li><a href="./{quote(name)}">{escape(name)}</a></li>' for name in names)
    return (
        f'<!doctype html><html lang="en"><title>{escape(folder.name)}</title>'
        '<body style="font: 16px/1.6 system-ui; margin: 2em">'
        f"<h1>{escape(folder.name)}</h1><p>{escape(str(folder))}</p><ul>{links}</ul>"
    )


def _chunks(path: UPath) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
