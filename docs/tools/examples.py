"""The code in a page of the manual."""

import re


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_examples(page):
    """Run the page's Python as one program, and return its variables."""
    variables = {"__name__": "example"}
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), variables)
    return variables
