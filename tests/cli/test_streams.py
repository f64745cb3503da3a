import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs Linux's devices.")

# It writes before and after the command, as a warning, a model or a library's clean-up may.
SCRIPT = """
import atexit, sys
from evenhand.cli.main import main
atexit.register(lambda: [print("bye", file=stream) for stream in (sys.stdout, sys.stderr)])
main(sys.argv[1:])
"""


def run(line, stream, fault, **environment):
    reader, writer = os.pipe()
    os.close(reader)
    redirection = {"left": f">&{writer}", "full": ">/dev/full", "closed": ">&-"}[fault]
    shell = ["bash", "-c", f'"$@" {line} {stream}{redirection}', "-", sys.executable, "-c", SCRIPT]
    try:
        return subprocess.run(
            shell, capture_output=True, text=True, pass_fds=[writer], env=os.environ | environment
        )
    finally:
        os.close(writer)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("coin.sdimacs").write_text("p cnf 1 1\nr 0.5 1 0\n1 0\n")


@pytest.mark.parametrize(("fault", "status"), [("left", 0), ("closed", 0), ("full", 2)])
@pytest.mark.parametrize("line", ["--help", "solve coin.sdimacs --json --junit j.xml"])
def test_lost_output_gives_the_verdict_or_no_verdict(line, fault, status):
    done = run(line, 1, fault)
    assert done.returncode == status
    assert ("No space left" in done.stderr) == (fault == "full")
    assert Path("j.xml").exists() == ("junit" in line)


@pytest.mark.parametrize("fault", ["left", "closed", "full"])
def test_a_lost_error_message_keeps_its_status(fault):
    done = run("solve nowhere.sdimacs", 2, fault, PYTHONUNBUFFERED="1")
    assert (done.returncode, done.stdout) == (2, "bye\n")


def test_an_audit_keeps_its_verdict_and_its_files():
    Path("t.csv").write_text("group,hired\n" + "a,1\na,0\nb,1\nb,0\n" * 3)
    keys = 'data = "t.csv"\ndecision = "hired"\nfavorable = 1\nprotected = ["group"]\n'
    Path("audit.toml").write_text(f'{keys}[[check]]\nrun = "verify"\n')
    done = run("audit audit.toml --html p.html", 1, "left", PYTHONIOENCODING="ascii")
    assert (done.returncode, Path("p.html").exists()) == (3, True)


def test_a_status_that_a_model_chose_is_no_verdict(command, monkeypatch):
    monkeypatch.setattr("evenhand.api.solve.solve", lambda *_, **__: sys.exit(0))
    assert command("solve", "coin.sdimacs").status == 4
