import pytest

import evenhand as eh
from evenhand.testing import assert_certified, assert_not_refuted

LOANS = eh.loan_applications(1500)


def verified(min_ratio):
    return eh.verify("loan", LOANS, protected=["sex"], favorable="approved", min_ratio=min_ratio)


@pytest.mark.parametrize("assertion", [assert_certified, assert_not_refuted])
def test_a_failure_names_each_group_and_its_rate(assertion):
    assertion(verified(0.1))
    with pytest.raises(AssertionError) as failure:
        assertion(verified(0.99))
    first_line = str(failure.value).splitlines()[0]
    for sex, rate in (LOANS["loan"] == "approved").groupby(LOANS["sex"]).mean().items():
        assert f"sex = {sex}" in first_line
        assert f"{rate:.1%}" in first_line


def test_unknown_passes_only_the_weaker_assertion():
    assert_not_refuted(report := verified(0.65))
    with pytest.raises(AssertionError, match=r"^unknown"):
        assert_certified(report)


@pytest.mark.parametrize("assertion", [assert_certified, assert_not_refuted])
def test_a_report_without_a_requirement_never_passes(assertion):
    with pytest.raises(AssertionError, match=r"(?s)Nothing was required.*male"):
        assertion(eh.scan("loan", LOANS, ["sex"]))
    with pytest.raises(eh.InputError, match="not dict"):
        assertion(verified(0.1).to_dict())
