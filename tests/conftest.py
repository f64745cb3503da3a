import gc
import json
import signal
from dataclasses import dataclass

import pytest

from evenhand.cli.main import main

# What `pytest -m quick` runs: every verb, in under a minute. Each is the start of some tests' ids.
QUICK = (
    "tests/api/test_individual.py",
    "tests/api/test_mitigate.py",
    "tests/api/test_provenance.py",
    "tests/api/test_scan.py",
    "tests/cli/test_certify_",
    "tests/cli/test_init.py",
    "tests/cli/test_options.py",
    "tests/cli/test_outputs.py",
    "tests/cli/test_programs.py",
    "tests/cli/test_scan.py",
    "tests/cli/test_solve.py",
    "tests/cli/test_verify.py",
    "tests/ir/",
    "tests/readers/test_bias.py",
    "tests/readers/test_sdimacs.py",
    "tests/readers/test_steps.py",
    "tests/readers/test_tables.py",
    "tests/reports/test_pages.py",
    "tests/solvers/test_threshold.py",
    "tests/test_docs.py::test_a_pages_examples_run[compare.md]",
    "tests/test_docs.py::test_links",
    "tests/test_docs.py::test_paths",
    "tests/test_docs.py::test_the_first_steps",
    "tests/test_limits.py",
    "tests/test_testing.py",
    "tests/verifiers/groups/test_judging.py",
    "tests/verifiers/trees/test_certify.py",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: in the selection that QUICK lists")


@pytest.hookimpl(tryfirst=True)  # Before pytest reads -m.
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(QUICK):
            item.add_marker("quick")


def pytest_collection_finish():
    # Libraries and tests are millions of objects, which every full collection would visit.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def usual_ctrl_c():
    """A test run in the background inherits an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def command(capsys):
    """Run `evenhand` with the given arguments, in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run
