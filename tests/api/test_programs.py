import math
import subprocess
import sys
from fractions import Fraction

import pytest
from scipy.stats import binom, norm

import evenhand as eh
from evenhand.encoders import programs as encoder
from evenhand.solvers import volumes
from evenhand.verifiers.groups.results import View
from tests.programs import program, random_program, sampled_counts

COIN = "s = step([(0, 1, 0.5), (1, 2, 0.5)])\nsensitiveAttribute(s < 1)\n"
NORMALS = COIN + "x = gaussian(0, 1)\ny = gaussian(0, 1)\nz = gaussian(0, 1)\n"
# Three normals with correlation 1/2 are all positive with probability 1/4.
ORTHANT = "fairnessTarget(x + y > 0 and y + z > 0 and x + z > 0)"


@pytest.fixture
def verify(tmp_path):
    def run(*parts, **options):
        path = tmp_path / "case.fr"
        path.write_text(parts[0] if len(parts) == 1 else program(*parts))
        return eh.verify_program(path, **options)

    return run


def rates(report):
    return [group.rate.figure[View.VERIFIED] for group in report.result.groups]


@pytest.mark.parametrize("seed", range(20, 60))
def test_random_programs_agree_with_running_them(verify, seed):
    text = random_program(seed)
    report = verify(text, max_width=0.02)
    for bounds, (favored, people) in zip(
        rates(report), sampled_counts(text, 15_000, seed), strict=True
    ):
        if bounds is None:
            assert people == 0
            continue
        assert bounds.width <= 0.02 or people < 150
        assert binom.cdf(favored, people, float(bounds.lower)) > 1e-6
        assert binom.sf(favored - 1, people, float(bounds.upper)) > 1e-6


def test_the_second_argument_is_the_variance_and_the_criterion_is_one_sided(verify):
    population = COIN + "x = gaussian(1, 4)\nif s < 1:\n    x = x + 2"
    report = verify(population, "return x > 100\nfairnessTarget(x > 2)").to_dict()
    assert [group["group"] for group in report["groups"]] == [
        {"sensitive": True},
        {"sensitive": False},
    ]
    for group, rate in zip(report["groups"], (norm.cdf(0.5), norm.cdf(-0.5)), strict=True):
        assert group["verified"] == pytest.approx([rate, rate], abs=1e-12)
    assert (report["verdict"], report["basis"]) == ("certified", ["proof"])
    assert report["metrics"]["disparate_impact"]["verified"][0] > 2
    assert verify(population, "fairnessTarget(x > 2)", max_difference=0.3).verdict == "refuted"


def test_an_exact_tie_meets_the_requirement(verify):
    parts = COIN + "u = step([(0, 1, 1)])", "fairnessTarget(u < 0.4 or s > 1 and u < 0.5)"
    assert [rate.lower for rate in rates(verify(*parts))] == [Fraction(2, 5), Fraction(1, 2)]
    assert verify(*parts, min_ratio=0.8).verdict == "certified"
    assert verify(*parts, min_ratio=0.8000000001).verdict == "refuted"


@pytest.mark.parametrize(
    ("test", "rate"),
    [("x < y", 3 / 8), ("x <= y", 5 / 8), ("x == y", 1 / 4), ("not x >= y", 3 / 8)],
)
def test_clamped_values_can_tie(verify, test, rate):
    clamps = "if x < 0:\n    x = 0\nif y < 0:\n    y = 0\n"
    for bounds in rates(verify(NORMALS, f"{clamps}fairnessTarget({test})", max_width=1e-5)):
        assert bounds.lower <= rate <= bounds.upper <= bounds.lower + 1e-5


def test_markers_capture_values_where_they_stand(verify):
    population = "u = step([(0, 4, 1)])\nsensitiveAttribute(u < 2)\nqualified(u > 1)\nu = u - 1"
    decision = "assume(u < 2.5)\nfairnessTarget(0.5 < u < 2)\nu = 0"
    assert [r.lower for r in rates(verify(population, decision))] == [0.5, Fraction(2, 3)]


def test_a_product_may_use_a_variable_that_is_constant_on_each_path(verify):
    decision = "w = 2\nif s < 1:\n    w = -4\nfairnessTarget(u * w / (w * w) < 0.25)"
    assert [r.lower for r in rates(verify(COIN + "u = step([(0, 1, 1)])", decision))] == [1, 0.5]


def test_paths_that_end_up_alike_are_followed_once(verify):
    draws = "".join(f"x{at} = step([(0, 1, 1)])\n" for at in range(40))
    points = "".join(f"if x{at} < 0.25:\n    score += 1\n" for at in range(40))
    report = verify(COIN + draws, f"score = 0\n{points}fairnessTarget(score >= 10 + s)")
    for bounds, least in zip(rates(report), (11, 12), strict=True):
        ways = sum(math.comb(40, count) * 3 ** (40 - count) for count in range(least, 41))
        assert bounds.lower == bounds.upper == Fraction(ways, 4**40)


@pytest.mark.parametrize("work", [0, 100_000, 1_000_000])
def test_bounds_hold_when_the_work_runs_out(verify, monkeypatch, work):
    monkeypatch.setattr(volumes, "_MOST_WORK", work)
    parts = NORMALS + "qualified(x + y > 0 and y + z > 0)", "fairnessTarget(x + z > 0)"
    for bounds in rates(verify(*parts, max_width=0)):
        assert bounds.lower < 3 / 4 < bounds.upper if bounds else work == 0


def test_a_rare_group_keeps_tight_bounds(verify):
    report = verify("x = gaussian(0, 1)\nsensitiveAttribute(x > 10)", "fairnessTarget(x < 10.1)")
    rate = 1 - norm.sf(10.1) / norm.sf(10)
    assert report.to_dict()["groups"][0]["verified"] == pytest.approx([rate, rate], abs=1e-10)
    assert report.verdict == "refuted"


def test_refining_goes_on_until_a_close_call_is_decided(verify):
    decision = ORTHANT.replace("x + z > 0", "(x + z > 0 or s > 1)")
    assert verify(NORMALS, decision, min_ratio=0.749).verdict == "certified"
    assert verify(NORMALS, decision, min_ratio=0.751).verdict == "refuted"
    coarse = verify(NORMALS, decision, min_ratio=0.749, max_width=0.05)
    assert coarse.verdict == "unknown"
    assert "smaller" in coarse.result.reason


def test_a_tie_ends_at_the_work_limit_with_the_same_bounds_each_time(verify, monkeypatch):
    monkeypatch.setattr(volumes, "_MOST_WORK", 300_000)
    first, second = (verify(NORMALS, ORTHANT, min_ratio=1) for _ in range(2))
    assert first.verdict == "unknown"
    assert "limit on work" in first.result.reason
    assert first.to_dict() == second.to_dict()


def test_a_timeout_is_unknown(verify):
    report = verify(NORMALS, ORTHANT, time_limit=0)
    assert report.verdict == "unknown"
    assert "Time ran out" in str(report)


@pytest.mark.parametrize(
    ("condition", "decision", "reason"),
    [
        ("qualified(s > 1)", "x > 0", "is in the sensitive group"),
        ("assume(s < 1 or x > y and y > z and z > x)", "x > 0", "is outside the sensitive group"),
        ("pass", "s < 1", "undefined"),
        ("qualified(s > 1 or x > 50)", "x > 0", "undefined"),
    ],
)
def test_an_undefined_ratio_is_never_a_pass(verify, condition, decision, reason):
    report = verify(NORMALS + condition, f"fairnessTarget({decision})")
    assert report.verdict == "unknown"
    assert reason in report.result.reason


def test_equality_of_a_continuous_value_is_pointed_out(verify):
    report = verify(NORMALS, "fairnessTarget(s == 1 or x != 0 and x > 0)")
    assert report.to_dict()["groups"][1]["verified"] == pytest.approx([0.5, 0.5])
    assert any("Line 8" in line and "equality" in line for line in report.assumptions)


@pytest.mark.parametrize(
    "branches",
    [
        "if x > 0 and y > 0 and x + y < 0:\n    pass\nelse:\n    t = 1",
        "g = step([(0, 1, 0.5), (2, 3, 0.5)])\nif g < 1:\n    t = 1\nelif g > 2:\n    t = 2",
        "if s < 2:\n    t = 1",
    ],
)
def test_impossible_paths_are_pruned(verify, branches):
    assert [r.lower for r in rates(verify(NORMALS, f"{branches}\nfairnessTarget(t > 0)"))] == [1, 1]


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        ("if x > 0:\n    t = 1\nfairnessTarget(t > 0)", "line 10: 't' is not defined on every"),
        ("fairnessTarget(x * y > 0)", "line 8: multiplying two random values"),
        ("fairnessTarget(1 / y > 0)", "line 8: dividing by a random value"),
        ("w = 0\nfairnessTarget(x / w > 0)", "line 9: this divides by 0"),
        ("if x > 0:\n    fairnessTarget(y > 0)", "line 9: some paths never call fairnessTarget"),
        (
            "fairnessTarget(x > 0)\nfairnessTarget(y > 0)",
            "line 9: fairnessTarget.. is called twice",
        ),
        ("w = 3\n" + "w = w * w\n" * 40 + ORTHANT, "thousands of digits"),
        ("if gaussian(0, 1) > 0:\n    x += 1\nx *= 2\n" * 12 + ORTHANT, "too many different"),
    ],
)
def test_faults_on_a_path_name_their_line(verify, monkeypatch, decision, message):
    monkeypatch.setattr(encoder, "_MOST_WORK", 10_000)
    with pytest.raises(eh.InputError, match=message):
        verify(NORMALS, decision)


@pytest.mark.parametrize(
    "options", [{"min_ratio": 80}, {"min_ratio": None}, {"max_width": -1}, {"time_limit": "1"}]
)
def test_bad_options_are_named(verify, options):
    with pytest.raises(eh.InputError, match=next(iter(options))):
        verify(NORMALS, ORTHANT, **options)


@pytest.mark.parametrize("scale", ["1e-140", "1e140"])
def test_the_size_of_numbers_does_not_matter(verify, scale):
    population = COIN + f"x = gaussian(0, {scale} * {scale})\nu = step([(-{scale}, {scale}, 1)])"
    decision = f"fairnessTarget(u > 0 and x < u and x * {scale} * {scale} > 0)"
    rate = (norm.cdf(1) + norm.pdf(1) - norm.pdf(0) - 0.5) / 2
    for bounds in rates(verify(population, decision, max_width=1e-6)):
        assert bounds.lower <= rate <= bounds.upper <= bounds.lower + 1e-6


def test_the_population_can_be_sampled(verify):
    report = verify(NORMALS + "qualified(x > 0)\nif s < 1:\n    y = 2 * y + 3", "x = 0\n" + ORTHANT)
    people = report.population.sample(30_000)
    assert list(people) == ["s", "x", "y", "z", "sensitive"]
    assert len(people) == 30_000
    assert people.sensitive.equals(people.s < 1)
    assert people.x.mean() == pytest.approx(math.sqrt(2 / math.pi), abs=0.02)
    assert people.y[people.sensitive].agg(["mean", "std"]).tolist() == pytest.approx([3, 2], 0.03)
    assert people.equals(report.population.sample(30_000))


def test_no_learning_library_or_compiler_is_loaded():
    heavy = {"sklearn", "numba", "scipy.stats", "scipy.optimize"}
    code = f"import sys, evenhand.api.programs; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
