"""Panels, targets and graphs, from their files."""

import numpy as np
import pandas as pd
import pytest

from seaglass import InputError, limits
from seaglass.data.panel import read_panel, read_target, to_panel
from seaglass.tensor.example import example_market
from seaglass.tensor.forecasting.graph_files import read_graph
from seaglass.tensor.forecasting.settings import GraphOptions

ENTITIES = ["007", "AA", "NA", "b", "lone"]
PAIRS = np.zeros((5, 5))
PAIRS[[0, 2, 1, 3], [2, 0, 3, 1]] = 1


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_text(text.replace(" ", "\n"))
        return tmp_path / "table.csv"

    return write


def test_a_panel_is_the_pivot_of_its_table(tmp_path):
    table = example_market(20, 4)[0].sample(frac=0.9, random_state=0)
    pd.concat([table, table[:3]]).assign(note="text", code=1).to_csv(
        tmp_path / "p.csv", index=False
    )
    panel = read_panel(tmp_path / "p.csv", "Date", "TICKER", ignore=["code"])
    assert panel.fields == ["close", "volume"]
    for place, field in enumerate(panel.fields):
        expected = table.pivot(index="date", columns="ticker", values=field)
        np.testing.assert_array_equal(panel.values[..., place], expected)
    assert (list(panel.times), panel.entities) == (list(expected.index), list(expected.columns))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,e,x 1,a,1 1,a,2 2,a,3", "several rows for a at 1"),
        ("t,e,x 1,a,1 2,,2 3,a,3", "'e' of the panel is empty in 1 of 3"),
        ("t,e,x 1,a,up 2,a,down", "no column of numbers"),
        ("t,e,x 1,a,1 2,a,2 3,a,lots 4,a,4", "text where numbers belong.*'lots'"),
    ],
)
def test_a_bad_panel_names_its_cause(written, text, message):
    with pytest.raises(InputError, match=message):
        read_panel(written(text), "t", "e")


def test_an_id_taken_for_the_entity_is_refused_before_allocating():
    ids = np.arange(int(limits.PANEL_CELLS**0.5) + 1)
    with pytest.raises(InputError, match="Check that 'e' names the entity"):
        to_panel(pd.DataFrame({"t": ids, "e": ids, "x": 1.0}), "t", "e", ["x"])


def test_a_target_is_sorted_and_has_one_value_a_time(written):
    assert read_target(written("t,y 2,20 1,10 2,20"), "t", "y").to_dict() == {1: 10, 2: 20}
    with pytest.raises(InputError, match="several values at 2"):
        read_target(written("t,y 2,20 1,10 2,30"), "t", "y")
    with pytest.raises(InputError, match=r"target's file.*no column 'day'"):
        read_target(written("t,y 1,10"), "day", "y")


@pytest.mark.parametrize(
    "text",
    [
        "ticker,sector 007,x NA,x AA,y B,y other,y lone,",
        "name,sector,ticker Bond,1,007 Na,1,NA Alcoa,2,AA Bee,2,b",
        "ticker,sector,remark 007,x,ok NA,x,ok AA,y,ok b,y,ok",
        "a,B 007,NA AA,b",
        "AA,y 007,x NA,x b,y",
        "from,to 007,NA AA,b AA,other",
        "AA,b 007,NA b,AA",
        "from,to,weight NA,007,1 007,NA,1 b,AA,1 b,b,9",
        ",AA,b,NA,007 007,0,0,1,1 AA,1,1,0,0 NA,0,0,1,1 b,1,1,,0",
        "id,AA,b,NA,007,Z AA,0,1,0,0,3 b,1,0,0,0,0 NA,0,0,0,1,0 007,0,0,1,0,0 Z,3,0,0,0,0",
        "AA,b,NA,007 0,1,0,0 1,0,0,0 0,0,0,1 0,0,1,0",
    ],
)
def test_every_layout_gives_the_same_graph(written, text):
    np.testing.assert_array_equal(read_graph(written(text), ENTITIES).adjacency.toarray(), PAIRS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ticker,AA,b AA,0,1 b,2,0", "asymmetric: the weight from AA to b is 1, and back 2"),
        ("from,to,weight AA,b,1 b,AA,2", "asymmetric: the edge between AA and b"),
        ("ticker,AA,b AA,0,-1 b,-1,0", "negative weight, between AA and b"),
        ("from,to,weight AA,b,-1 NA,b,1", "negative weight, between AA and b"),
        ("ticker,sector X,one Y,one", "shares no names"),
        ("ticker,X,Y X,0,1 Y,1,0", "shares no names"),
        ("ticker,sector AA,one b,two", "joins no two"),
        ("ticker,sector AA,one AA,two b,one NA,one", "gives AA several labels"),
        ("ticker,sector,region AA,x,east b,x,west NA,y,east 007,y,west", "`graph_column`"),
    ],
)
def test_a_bad_graph_names_its_cause(written, text, message):
    with pytest.raises(InputError, match=message):
        read_graph(written(text), ENTITIES)


def test_numbers_that_could_be_groups_or_entities_are_not_guessed(written):
    path, shops = written("shop,other 1,2 2,3 3,2 4,3"), list("1234")
    with pytest.raises(InputError, match="`graph_kind`"):
        read_graph(path, shops)
    assert read_graph(path, shops, GraphOptions(graph_kind="groups")).groups == list("2323")
    assert read_graph(path, shops, GraphOptions(graph_kind="edges")).adjacency.nnz == 6
