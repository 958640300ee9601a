"""A Griffe extension. The docstrings are written for `help()`, and the site reads Markdown."""

import ast
import re
import textwrap
from pkgutil import resolve_name
from typing import Literal, get_args, get_origin

import griffe

SHARED_ENTRY = re.compile(r"^    \w+(, \w+)+:", re.MULTILINE)  # such as "ids, times:"
CODE_OR_BRACKET = re.compile(r"(`[^`]*`|>>> .*)|\[")


class SettingsAsTables(griffe.Extension):
    """A settings class is shown as a table of its fields, which only pydantic knows in full."""

    def on_class(self, *, cls, **_):
        if "settings" in cls.module.path.split(".") and cls.docstring:
            fields = getattr(resolve_name(cls.path), "model_fields", {})
            rows = [row(name, field) for name, field in fields.items() if field.is_required()]
            rows += [row(name, field) for name, field in fields.items() if not field.is_required()]
            cls.docstring.value += "\n".join(["\n\n| Field | Meaning |", "|---|---|", *rows])
            cls.bases, cls.members = [], {}


def row(name, field):
    words = " ".join((field.description or "").split())
    if allowed := choices(field.annotation):
        words += f" One of {', '.join(f'`{each}`' for each in allowed)}."
    if field.is_required():
        words += " **Required.**"
    elif (default := field.get_default(call_default_factory=True)) not in (None, "", []):
        words += f" Default: `{default}`."
    return f"| `{name}` | {words} |"


def choices(kind):
    if get_origin(kind) is Literal:
        return get_args(kind)
    return [each for part in get_args(kind) for each in choices(part)]


class AsMarkdown(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = "\n\n".join(map(markdown, obj.docstring.value.split("\n\n")))


def markdown(paragraph):
    if is_example(code := textwrap.dedent(paragraph)):
        return f"```python\n{code}\n```"
    paragraph = paragraph.replace("Example:\n    >>>", "Examples:\n    >>>")
    # After a plain space Griffe expects a type, and Markdown takes a shape's brackets for a link.
    paragraph = SHARED_ENTRY.sub(lambda m: m[0].replace(", ", ",\N{NO-BREAK SPACE}"), paragraph)
    return CODE_OR_BRACKET.sub(lambda m: m[1] or r"\[", paragraph)


def is_example(text):
    try:
        return any(isinstance(node, ast.Call) for node in ast.walk(ast.parse(text)))
    except SyntaxError:
        return False
