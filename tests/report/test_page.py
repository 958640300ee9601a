import base64
import io
import re
from xml.etree import ElementTree

import pandas as pd

from seaglass.report import style
from seaglass.report.page import Section, write_page


def page_of(*blocks, title="Title", heading="Heading"):
    file = io.BytesIO()
    write_page(file, title, [Section(heading, *blocks)])
    return file.getvalue().decode()


def texts_in_figure(page):
    svg = base64.b64decode(re.search(r"base64,([^\"]+)", page)[1])
    return ["".join(text.itertext()) for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_users_text_is_escaped_everywhere():
    name = "<script>"
    page = page_of(name, pd.DataFrame({name: [name]}), title=name, heading=name)
    assert name not in page
    assert page.count("&lt;script&gt;") == 6


def test_numbers_are_rounded_and_gaps_marked():
    page = page_of(pd.DataFrame({"auc": [0.843219, None], "rows": [180419.0, 3.0]}))
    assert re.findall(r'<td class="number">(.*?)<', page) == ["0.8432", "180,419", "–", "3"]


def test_dollars_in_a_figure_stay_text():
    names = [r"$\broken{$", "from $5 to $6", "心拍数", "bell\x07"]
    figure, axes = style.figure()
    axes.barh(names, [1, 2, 3, 4], label="$x^$")
    axes.set_title("$_$")
    axes.legend()
    assert {*names[:3], "bell", "$x^$", "$_$"} <= set(texts_in_figure(page_of(figure)))


def test_a_log_axis_keeps_its_powers_of_ten():
    figure, axes = style.figure()
    axes.semilogy([1, 1e4])
    assert not any("$" in text for text in texts_in_figure(page_of(figure)))


def test_a_path_gets_the_same_page_as_a_file(tmp_path):
    write_page(tmp_path / "page.html", "Title", [Section("Heading", "ε")])
    assert (tmp_path / "page.html").read_text("utf-8") == page_of("ε")
