"""Keeping a run's page in Prefect's UI up to date, with no reload.

The page asks for the log only while it knows the run to be Running, so it misses the last entries:
the links to the results, or the error. It asks for artifacts, such as progress bars, only once.
"""

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# The UI asks for everything again when its tab comes into view, and the tab's icon is the run's
# state. The script goes on for three turns after the end, since logs arrive in batches.
SCRIPT = b"""<script>{
  const unfinished = /\\/(scheduled|pending|running)\\.svg$/;
  let turns = 0;
  setInterval(() => {
    const icons = [...document.querySelectorAll("link[rel=icon]")];
    if (icons.some(icon => unfinished.test(icon.href))) turns = 4;
    if (turns-- > 0) dispatchEvent(new Event("visibilitychange"));
  }, 2500);
}</script>"""


def refreshing(app: ASGIApp) -> ASGIApp:
    """The application, with the script at the end of its pages."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or "text/html" not in Headers(scope=scope).get("accept", ""):
            return await app(scope, receive, send)
        asked = MutableHeaders(scope=scope)
        for name in ("accept-encoding", "if-none-match", "if-modified-since"):  # whole and plain
            del asked[name]
        is_page = False

        async def send_with_script(message: Message) -> None:
            nonlocal is_page
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if is_page := headers.get("content-type", "").startswith("text/html"):
                    del headers["content-length"]
            elif is_page and not message.get("more_body"):
                message["body"] = message.get("body", b"") + SCRIPT
            await send(message)

        return await app(scope, receive, send_with_script)

    return answer
