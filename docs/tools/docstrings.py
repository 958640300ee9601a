"""A Griffe extension. The docstrings are written for `help()`, and the site reads Markdown."""

import ast
import re
import textwrap

import griffe

SHARED_ENTRY = re.compile(r"^    \w+(, \w+)+:", re.MULTILINE)  # such as "ids, times:"
CODE_OR_BRACKET = re.compile(r"(`[^`]*`|>>> .*)|\[")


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
