"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

import seaglass
from docs.tools.examples import blocks, run_examples
from seaglass_flows.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def having(language):
    return pytest.mark.parametrize(
        "page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.name
    )


def cohort_decision(made):
    """The first patient's risk rests on what was planted, which shows only from hour 8."""
    drivers = made["why"].drivers
    leading = drivers[drivers["subject"] == made["flagged"].index[0]].nlargest(2, "shap")
    assert set(leading["feature"]) == {"Lactate", "Blood pressure"}
    assert set(leading["time"]) == {8}
    auc = made["check"].scores.query("model == 'model' and score == 'auc'").set_index("at")["value"]
    assert auc["6"] < 0.6 < 0.9 < auc["8"]


def market_decision(made):
    """The model beats the naive forecasts, and expects a rise because of an energy stock."""
    assert made["skill"].loc["GRTR", "low"] > 0
    assert made["latest"]["prediction"] > 0
    leading = made["why"].attributions.nlargest(1, "shap").iloc[0]
    assert leading["feature"] in {f"S00{number}: Close" for number in (0, 3, 6, 9)}
    assert leading["time"] == made["latest"]["time"]


DECISIONS = {"tutorial-cohort.md": cohort_decision, "tutorial-market.md": market_decision}


@having("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = run_examples(page)
    if page.name in DECISIONS:
        DECISIONS[page.name](made)


@having("sh")
def test_commands_parse(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith("seaglass "):
            app.parse_args(shlex.split(line, comments=True)[1:], exit_on_error=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert {p.name for p in ROOT.glob("docs/*.md") if f"(docs/{p.name})" not in readme} == {
        "index.md"
    }


def test_the_api_reference_has_every_public_name():
    reference = "".join(page.read_text() for page in ROOT.glob("docs/api/*.md"))
    assert [name for name in seaglass.__all__ if f"::: seaglass.{name}\n" not in reference] == []
