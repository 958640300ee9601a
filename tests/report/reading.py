"""Reading a report in Chromium, as a person would."""

import contextlib

import pandas as pd


@contextlib.contextmanager
def visitor(browser):
    """Opens a file, and fails the test if the page logs anything or asks for another file."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(20_000)
    trouble = []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error.stack))
    page.on("request", lambda r: r.is_navigation_request() or trouble.append(r.url))

    def open_file(path):
        page.goto(path.as_uri())
        return settled(page) if path.name == "report.html" else page

    yield open_file
    page.close()
    assert trouble == []


def settled(page):
    page.wait_for_selector("#sheet[aria-busy=false]")
    return page


def choose(page, subject):
    page.fill("#search", str(subject))
    page.keyboard.press("Enter")
    settled(page).fill("#search", "")


def cells(page, table):
    """The rows of a table, each a list of texts."""
    return page.locator(f"{table} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


def pushes(page, table):
    """The rows of a table of effects, each a dict by column."""
    return page.locator(f"{table} tbody tr").evaluate_all(
        """rows => rows.map(row => Object.fromEntries([...row.cells].map(
            cell => [[...cell.classList].at(-1), cell.textContent.trim()])))"""
    )


def number(text):
    return float(text.replace("−", "-").removeprefix("± ").replace(",", ""))


def assert_shows(text, value):
    """The text is the value, rounded to the decimals that it has."""
    digits, _, power = text.partition("e")
    last_place = 10.0 ** (int(power or 0) - len(digits.partition(".")[2]))
    assert abs(number(text) - value) <= 0.56 * last_place


def assert_table_holds(shown, rows, time_text=None):
    """The table names the largest rows in order, and sums the others."""
    rows = rows.sort_values("shap", key=abs, ascending=False, kind="stable")
    if shown[-1]["player"].endswith(" others"):
        *shown, rest = shown
        assert rest["player"] == f"{len(rows) - len(shown)} others"
        assert_shows(rest["effect"], rows.shap[len(shown) :].sum())
        rows = rows[: len(shown)]
    for push, row in zip(shown, rows.itertuples(), strict=True):
        assert_shows(push["effect"], row.shap)
        if push["error"]:
            assert_shows(push["error"], row.standard_error)
        if pd.notna(row.feature):
            raw = f"{row.value:g}" if pd.notna(row.value) else row.level
            assert push["player"] == row.feature
            assert push["value"].startswith(raw if pd.notna(raw) else "not yet measured")
        if time_text and pd.notna(row.time):
            assert push["time"].removeprefix("from ") == time_text(row.time)
