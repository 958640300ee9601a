"""One HTML file that opens without a network, from headings, text, figures and tables."""

import base64
import io
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, TypeAlias

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from seaglass.report import style, wording

Target = str | os.PathLike[str] | IO[bytes]
Block: TypeAlias = str | Figure | pd.DataFrame

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_PAGE_FONT = "<style>text{font-family:system-ui,Helvetica,Arial,sans-serif!important}</style>"


class Section:
    """A heading, and under it paragraphs, figures and tables in the order given."""

    def __init__(self, heading: str, *blocks: Block) -> None:
        self.heading, self.blocks = heading, blocks


def write_page(target: Target, title: str, sections: Iterable[Section]) -> None:
    """Write the page to a path or a binary file. All text is escaped."""
    render(target, "page.html", title=title, sections=sections)


def render(target: Target, template: str, **context: Any) -> None:
    """Fill one of the templates in `assets`, and write it."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("seaglass.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(colours=style)
    templates.filters.update(
        image=_image_address, cell=_cell, number=wording.number, counted=wording.count
    )
    templates.tests.update(
        figure=lambda block: isinstance(block, Figure), numeric=pd.api.types.is_numeric_dtype
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = templates.get_template(template).render(context).encode()
    if isinstance(target, str | os.PathLike):
        Path(target).write_bytes(page)
    else:
        target.write(page)


def _image_address(figure: Figure) -> str:
    """The figure as SVG in a data URL. Its text stays text, so the browser's fonts draw it."""
    svg = io.StringIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "seaglass"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    drawing = _NOT_IN_XML.sub("", svg.getvalue()).replace("</svg>", f"{_PAGE_FONT}</svg>")
    return f"data:image/svg+xml;base64,{base64.b64encode(drawing.encode()).decode()}"


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if pd.api.types.is_float(value):
        return wording.number(value, 4)
    return str(value)
