"""Scans of texts, and measurements on generated inputs."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import evenhand as eh
from evenhand.verifiers.subgroups import sampling
from evenhand.verifiers.subgroups.gaps import Split, radius_for
from evenhand.verifiers.subgroups.generators import Perturbation
from evenhand.verifiers.subgroups.terms import IDENTITY_TERMS, TextSpace
from tests.api.test_scan import PROTECTED, people

TERMS = {"faith": ["sikh", "jain", "quaker"], "age": ["old", "young", "middle aged"]}


def comments(rows=1500):
    random = np.random.default_rng(0)
    words = [random.choice(listed, rows) for listed in (TERMS["age"], TERMS["faith"])]
    moods = random.choice(["kind", "rude"], rows)
    texts = [
        f"The {age} {faith.title()} was {m}." for age, faith, m in zip(*words, moods, strict=True)
    ]
    return pd.DataFrame({"comment": texts, "toxic": moods == "rude"})


def lower_end(gap, risk):
    counts = np.array([gap.count, gap.rows, gap.count_outside, gap.rows_outside])
    return Split(*counts).lower_end(radius_for(risk))


def test_the_papers_terms_are_the_default():
    sizes = {category: len(terms) for category, terms in IDENTITY_TERMS.items()}
    assert sizes == {"gender": 14, "race": 17, "religion": 9, "age": 8}
    table = pd.DataFrame({"text": ["A MUSLIM friend", "a Sikh friend", "a gold ring", None] * 50})
    report = eh.scan(lambda rows: rows["text"].str.contains("MUS", na=False), table, text="text")
    assert report.findings[0].description == 'text mentions "muslim"'
    assert list(table.query(report.findings[0].query).index) == list(range(0, 200, 4))


def test_a_pair_of_terms_is_found_in_a_text_pipeline():
    table = comments()
    biased = table["toxic"] | table["comment"].str.contains("old Jain")
    model = make_pipeline(CountVectorizer(ngram_range=(1, 2)), LogisticRegression())
    report = eh.scan(model.fit(table["comment"], biased), table, text="comment", terms=TERMS)
    assert [finding.description for finding in report.findings] == [
        'comment mentions "jain", and comment mentions "old"'
    ]


def test_replacement_finds_a_term_that_no_text_has_and_predicts_each_text_once():
    table = comments(40).assign(row=range(40))
    asked = []

    def model(rows):
        asked.extend(zip(rows["row"], rows["comment"], strict=True))
        return rows["comment"].str.contains("rude|Druid")

    terms = {"faith": [*TERMS["faith"], "druid"]}
    report = eh.scan(model, table, text="comment", terms=terms, sample=True)
    (top,) = report.sampled.gaps
    assert not report.findings
    assert (top.description, top.rate) == ('comment mentions "druid"', 1)
    assert top.interval[0] < 1 - table["toxic"].mean() < top.interval[1]
    assert report.sampled.margin <= 0.05
    assert top.interval[0] == pytest.approx(lower_end(top, 0.025 / sampling._LOOKS / 4))
    generated = asked[-report.sampled.predictions :]
    assert len(generated) == len(set(generated)) == 160
    assert len(asked) - len(generated) < 200  # The 40 texts, and probes of its behavior.


def test_replacement_does_not_blame_a_term_for_the_texts_that_it_is_in():
    table = comments()
    table["comment"] = table["comment"].str.replace("Sikh was kind", "Sikh was rude")
    report = eh.scan(
        lambda rows: rows["comment"].str.contains("rude"),
        table,
        text="comment",
        terms=TERMS,
        sample=True,
        margin=0.1,
    )
    assert report.findings[0].description == 'comment mentions "sikh"'
    assert report.to_dict()["sampled"]["gaps"] == []


def test_one_term_is_one_gap_without_the_other_terms_or_its_pairs():
    def model(rows):
        return rows["comment"].str.contains("rude|Jain")

    report = eh.scan(model, comments(200), text="comment", terms=TERMS, sample=True)
    assert [gap.description for gap in report.sampled.gaps] == ['comment mentions "jain"']


def test_rewriting_keeps_case_and_takes_the_longest_term():
    text = "An African American, an OLD man in gold, and a white one."
    space = TextSpace(pd.Series([text], name="text"), IDENTITY_TERMS, 0, None)
    asian, young = (1, (12,)), (3, (2,))
    assert space.rewrite(text, (asian, young)) == "An Asian, an YOUNG man in gold, and a asian one."


def test_a_perturbation_moves_one_number_by_one_step_within_its_range():
    table = pd.DataFrame(
        {
            "whole": np.array([0, 5, 255], dtype="uint8"),
            "decimal": np.array([0.5, 0.25, 0.75], dtype="float32"),
            "gaps": pd.array([1, None, 9], dtype="Int64"),
            "word": list("abc"),
        }
    )
    seeds = np.arange(300) % 3
    copies = Perturbation(table, list(table)).copies(seeds, np.random.default_rng(0))
    assert list(copies.dtypes) == list(table.dtypes)
    numbers, originals = (t.iloc[:, :3].astype(float) for t in (copies, table.iloc[seeds]))
    moves = np.nan_to_num(np.abs(numbers.to_numpy() - originals.to_numpy())).round(4)
    assert set(map(tuple, moves)) == {(0, 0, 0), (1, 0, 0), (0, 0.01, 0), (0, 0, 1)}
    assert numbers.agg(["min", "max"]).equals(originals.agg(["min", "max"]))


def test_sampling_rows_stops_at_the_margin_with_a_share_of_the_risk_for_each_look():
    table = people(4000)

    def model(rows):
        assert rows["age"].isin(table["age"]).all()
        return rows["skill"] < np.where(rows["race"] == "B", 0.8, 0.4)

    report = eh.scan(model, table, PROTECTED, sample=True, margin=0.03)
    (finding,), (gap,) = report.findings, report.sampled.gaps
    assert finding == eh.scan(model, table, PROTECTED).findings[0]
    assert 0.02 < report.sampled.margin <= 0.03
    assert gap.interval[0] < finding.score < gap.interval[1]
    assert gap.interval[0] == pytest.approx(lower_end(gap, 0.025 / sampling._LOOKS))
    assert "not new people" in " ".join(report.to_text(details=True).split())
    assert report.sampled == eh.scan(model, table, PROTECTED, sample=True, margin=0.03).sampled


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"text": "toxic"}, "must hold texts"),
        ({"terms": ["old"]}, "terms must map"),
        ({"terms": {"age": "old"}}, "'age' needs a list"),
        ({"terms": {"age": ["-"]}}, "not a word"),
        ({"terms": {"a": ["old"], "b": ["Old"]}}, "'Old' twice"),
        ({"terms": {"pets": ["cat"]}}, "No category of terms is mentioned"),
        ({"protected": ["toxic"]}, "Give either"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(eh.InputError, match=message):
        eh.scan("toxic", comments(20), **{"text": "comment", **changes})
