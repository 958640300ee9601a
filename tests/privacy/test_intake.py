"""From public sources to a schema, and from the private table to sequences and noisy scores."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from seaglass import InputError
from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences
from seaglass.evaluation.metrics import main_scores
from seaglass.evaluation.resampling import Resamples
from seaglass.models.architectures.recurrent import Recurrent
from seaglass.models.scores import scores
from seaglass.models.seeding import seeded
from seaglass.privacy import held_out
from seaglass.privacy.inputs.declared import Declared
from seaglass.privacy.inputs.intake import PrivateData, columns_needed
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.inputs.reader import PrivateReader
from seaglass.privacy.scored import Scored
from seaglass.report.evaluation_noisy import noisy_result
from seaglass.settings import Columns, ReadOptions

pytestmark = pytest.mark.filterwarnings("error")

COLUMNS, OPTIONS = Columns(subject="stay", time="day", label="died"), ReadOptions()
DECLARED = """
label: {per: subject, classes: [no, yes]}
numbers: {pulse: [60, 100]}
categories: {ward: [1, 2]}
"""
ROWS = """patient,stay,day,pulse,ward,died
ann,a,2,90,1,yes
ann,a,1,70,2.0,yes
ann,b,1,80,1,no
bob,c,1,100,2,NO
"""


def cells(text):
    return pd.read_csv(io.StringIO(text), dtype="str")


def take_in(table, schema, options, unit=None):
    columns = columns_needed(schema, unit)[0]
    return PrivateReader(table, columns, None, [], schema, options, unit).read()


def declared(tmp_path, text=DECLARED):
    (tmp_path / "schema.yaml").write_text(text)
    return Declared.read(str(tmp_path / "schema.yaml"))


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    return Public.of(COLUMNS, OPTIONS, declared=declared(tmp_path_factory.mktemp("schema"))).schema


def test_a_declared_schema_is_enough(schema):
    data = take_in(cells(ROWS), schema, OPTIONS, unit="patient")
    assert (data.units.tolist(), data.size) == (["ann", "ann", "bob"], 2)
    assert data.sequences.lengths.tolist() == [2, 1, 1]
    assert data.sequences.y.tolist() == [1, 1, 0, 0]
    np.testing.assert_allclose(data.sequences.x[:, 0], np.arcsinh([-1, 1, 0, 2]), rtol=1e-6)
    assert data.sequences.x[:, 2:4].tolist() == [[0, 1], [1, 0], [1, 0], [0, 1]]


JUNK = st.sampled_from([None, "x", "inf", "1e999", "1e300", "1,234", "2020-01-01", "7", "yes", "∞"])


@given(st.lists(st.lists(JUNK, min_size=6, max_size=6), min_size=1, max_size=4))
def test_no_record_fails_the_reading_or_changes_another(schema, rows):
    table = cells(ROWS)
    alone = take_in(table, schema, OPTIONS, "patient")
    junk = pd.DataFrame(rows, columns=table.columns, dtype="str")
    data = take_in(pd.concat([junk, table], ignore_index=True), schema, OPTIONS, "patient")
    assert np.isfinite(data.sequences.x).all()
    others = data.take(np.isin(data.units, ["ann", "bob"]))
    np.testing.assert_array_equal(others.sequences.x, alone.sequences.x)
    np.testing.assert_array_equal(others.places(b"key", "a"), alone.places(b"key", "a"))


def test_an_empty_table_is_no_error(schema):
    assert take_in(cells(ROWS)[:0], schema, OPTIONS).size == 0


def test_only_whole_windows_are_taken(tmp_path):
    text = "{label: {per: subject, classes: [no, yes]}, numbers: {pulse: [0, 1]}, steps: 2}"
    public = Public.of(COLUMNS, OPTIONS, declared=declared(tmp_path, text), windows=True)
    table = cells(ROWS + "cy,d,1,80,1,no\ncy,d,2,oops,1,no\n")
    assert take_in(table, public.schema, OPTIONS).sequences.x.tolist() == [[70], [90]]


def test_the_hash_is_even_and_needs_the_key():
    data = PrivateData(None, np.arange(4000).astype(str).astype(object))
    places = [data.places(*pair) for pair in [(b"k", "a"), (b"k", "b"), (b"l", "a")]]
    assert np.mean(places[0] < 0.1) == pytest.approx(0.1, abs=0.02)
    assert np.abs(np.corrcoef(places) - np.eye(3)).max() < 0.06


def test_features_come_from_the_public_table_and_classes_from_the_test_table():
    test = pd.read_csv(io.StringIO(ROWS))
    public = test.drop(columns="died").assign(pulse=[10, 20, 30, 40])
    found = Public.of(COLUMNS, OPTIONS, public=public, test=test, unit="patient")
    assert [(f.name, f.median) for f in found.schema.features] == [("pulse", 25), ("ward", 1.5)]
    assert [name.lower() for name in found.schema.label.classes] == ["no", "yes"]
    with pytest.raises(InputError, match="Nothing public gives the classes"):
        Public.of(COLUMNS, OPTIONS, public=public, unit="patient")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label: {per: subject, classes: [a, b]}", "Nothing public gives the features"),
        ("label: {classes: [a, b]}", "label.per"),
        ("label: {per: step, classes: [a, b], range: [0, 1]}", "either"),
        ("numbers: {pulse: [9, 1]}", "pulse must be"),
        ("numbrs: {}", "numbrs"),
        ("[", "cannot be read"),
        (DECLARED.replace("pulse", "died"), "another role"),
    ],
)
def test_a_bad_schema_file_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        Public.of(COLUMNS, OPTIONS, declared=declared(tmp_path, text))


def scored(task, by_subject, subjects=2000):
    rng = np.random.default_rng(0)
    classes = {"binary": ["a", "b"], "multiclass": ["a", "b", "c"], "regression": []}[task]
    label = Label(name="y", task=task, by_subject=by_subject, classes=classes)
    with seeded(0):
        network = Recurrent("rnn", 1, len(label.outputs), 4)
    network.head.weight.data *= 5
    x = rng.normal(size=(2 * subjects, 1)).astype(np.float32)
    y = 0.6 * x[:, 0] + 0.3 * rng.normal(size=len(x))
    if task == "regression":
        network.head.weight.data /= 10
    y = (y if task == "regression" else y > 0).astype(np.float32)
    return network, Sequences(x, y, np.full(subjects, 2)), label


@pytest.mark.parametrize("by_subject", [True, False])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_held_out_scores(task, by_subject):
    network, sequences, label = scored(task, by_subject)
    data = PrivateData(sequences, np.arange(len(sequences)).astype(object))
    mechanism = held_out.scores_mechanism(label, 8, 1e-5)
    rows = Scored.of(network, data, label)
    found = held_out.estimates(held_out.noisy_sums(rows, label, mechanism), label, mechanism.noise)
    exact = scores(network, sequences, label)
    names = [name for name in exact if name in found.index]
    assert len(names) == (4 if task == "binary" else 2)
    assert found["value"][names].to_dict() == pytest.approx(
        {name: exact[name] for name in names}, abs=0.15 if "r2" in names else 0.04
    )
    assert "[" in noisy_result(found, label).blocks[1]["model"][0]

    for some in (slice(1), slice(None)):
        one_unit = Scored(rows.logits[some], rows.y[some], 0 * rows.units[some])
        assert (held_out.exact_sums(one_unit, label) ** 2).sum() <= mechanism.changed
    nobody = Scored.of(network, data.take(np.zeros(len(sequences), bool)), label)
    sums = held_out.exact_sums(nobody, label)
    assert sums.shape == held_out.exact_sums(rows, label).shape
    assert held_out.estimates(sums, label, mechanism.noise).empty


@pytest.mark.parametrize("noise", [0.1, 5])
def test_held_out_intervals_cover_the_populations_scores(noise):
    random = np.random.default_rng(0)
    label = Label(name="y", task="binary", by_subject=True, classes=["0", "1"])
    logits = random.normal(-1.8, 1.4, (60_000, 1))
    y = 1.0 * (random.random(len(logits)) < expit(logits[:, 0]))
    truth = pd.DataFrame(main_scores("binary", y, expit(logits), Resamples.none(len(y)))).iloc[0]
    covered = []
    for rows in np.split(np.arange(len(y)), 100):
        sums = held_out.exact_sums(Scored(logits[rows], y[rows], np.arange(len(rows))), label)
        found = held_out.estimates(random.normal(sums, noise), label, noise)
        found = found[found.index.isin(truth.index)]
        covered.append(truth[found.index].between(found["low"], found["high"]))
    coverage = pd.DataFrame(covered).astype(float).mean()
    assert len(coverage) == 4 and (coverage > 0.88).all(), coverage
