import json

import pandas as pd
import pytest

from evenhand.ir.certification import Certification, RowResult, Task, Witness
from evenhand.ir.groups import split_into_groups
from evenhand.ir.verdict import Verdict
from evenhand.readers.languages.bias import read_bias
from evenhand.reports.certify import CertifyReport
from evenhand.support.errors import InputError
from evenhand.verifiers.common.driver import Reach

TABLE = pd.DataFrame({"x": [0, 1, 2, 3], "sex": ["F", "F", "<b>M", None], "y": [1, 0, 1, 1]})
ROWS = (
    RowResult(1, Verdict.CERTIFIED, radius=5),
    RowResult(1, Verdict.CERTIFIED, radius=2),
    RowResult(1, Verdict.REFUTED, Witness(flip=((2, 0),)), radius=0),
    RowResult(1, Verdict.UNKNOWN, reason="Time ran out.", radius=-1),
)


def report(require=None, bias="flip(2)", rows=ROWS):
    task = Task(None, TABLE, TABLE, ("x",), "y", read_bias(bias, TABLE, "y"))
    result = Certification(rows, "decision tree", ("An assumption.",))
    reaches = [Reach().knowing(row, task.bias, 2) for row in rows]
    return CertifyReport(task, result, split_into_groups(TABLE, ["sex"]), require, reaches)


@pytest.mark.parametrize(
    ("require", "verdict"), [(None, None), (0.5, "certified"), (0.75, "unknown"), (0.76, "refuted")]
)
def test_unknown_rows_never_count_toward_a_requirement(require, verdict):
    assert report(require).to_dict()["verdict"] == verdict


def test_json_has_shares_groups_and_only_the_needed_keys():
    fields = json.loads(json.dumps(report().to_dict(), allow_nan=False))
    assert [fields[key] for key in ("certified", "refuted", "unknown")] == [0.5, 0.25, 0.25]
    assert fields["rows"][2]["witness"] == {"flip": [[2, 0]]}
    assert {group["group"]["sex"]: group["certified"] for group in fields["groups"]} == {
        "F": 1,
        "<b>M": 0,
        None: 0,
    }


def test_the_curve_follows_the_radii():
    curve = report().curve()
    assert curve["budget"].tolist() == [0, 2, 5]
    assert curve["certified"].tolist() == [0.75, 0.5, 0.25]
    assert curve["accuracy"].tolist() == [0.5, 0.25, 0.25]
    assert report().curve([1, 3, 6])["sex = F"].tolist() == [1, 0.5, 0]
    with pytest.raises(InputError, match="whole number"):
        report().curve([0.5])
    with pytest.raises(InputError, match="radius=True"):
        report(rows=(RowResult(1, Verdict.CERTIFIED),) * 4).curve()


def test_the_frame_has_a_line_for_each_row():
    assert report().to_frame()["verdict"].tolist() == ["certified"] * 2 + ["refuted", "unknown"]


def test_a_target_that_selects_nothing_is_pointed_out():
    assert "No training row meets" in report(bias="flip(2, x > 9)").summary.text
    assert "No training row meets" not in report().summary.text


def test_the_page_gives_reasons_and_keeps_text_as_text(tmp_path):
    report().to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Time ran out." in page
    assert "&lt;b&gt;M" in page
