"""What a run is called in Prefect and MLflow."""

import re
import textwrap
from typing import Any

from coolname.data import config
from prefect import get_client
from upath import UPath

from seaglass_tasks.runs.prefect_page import present_flow_run
from seaglass_tasks.runs.storage import digest
from seaglass_tasks.settings.run import RunSettings

# What a title has, or what the table decides and no user would vary.
UNSAID = {"flow", "given", "model", "architecture", "dataset", "epsilon", "example", "seeds"}
UNSAID |= {"target_column", "subject", "time", "entity"}
LONGEST_SETTINGS = 90
# Prefect names a run after an adjective and an animal. Its form has adjectives of its own.
FORM_ADJECTIVES = (
    "Awesome|Ergonomic|Fantastic|Generic|Gorgeous|Handcrafted|Handmade|Incredible|Intelligent|"
    "Licensed|Practical|Refined|Rustic|Sleek|Small|Tasty|Unbranded"
)
WORDS: dict[str, Any] = config
ANIMALS = {word for name in WORDS["subj"]["lists"] for word in WORDS[name]["words"]}


def described(settings: RunSettings, title: str) -> str:
    """The flow and the title, then the other settings that are not at their defaults."""
    changed = {name: value for name, value in settings.identity.items() if name not in UNSAID}
    files = {name: getattr(settings, name) for name in settings.reads[1:]}
    changed |= {name: UPath(location).name for name, location in files.items() if location}
    listed = ", ".join(f"{name}={_written(v)}" for name, v in changed.items() if v != [])
    ending = f" … {digest(changed)[:4]}"
    listed = textwrap.shorten(listed, LONGEST_SETTINGS, placeholder=ending)
    return f"{settings.flow} {title}" + (f" ({listed})" if listed else "")


def name_run(description: str) -> str:
    """Call the present flow run by its description, unless the user named it. Give its name."""
    flow_run = present_flow_run()
    if not is_random(flow_run.name):
        return flow_run.name
    with get_client(sync_client=True) as client:
        client.set_flow_run_name(flow_run.id, description)
    return description


def is_random(name: str) -> bool:
    """Whether Prefect made a name up. It keeps no record of that."""
    from_server = re.fullmatch(r"[a-z]+-([a-z]+)", name)
    from_form = re.fullmatch(rf"(?:{FORM_ADJECTIVES})-[A-Z][A-Za-z' -]{{1,5}}", name)
    return bool(from_form or (from_server and from_server[1] in ANIMALS))


def _written(value: object) -> str:
    return "+".join(map(str, value)) if isinstance(value, list) else str(value)
