import subprocess
import sys

SCRIPT = """
import sys
from evenhand.cli.main import main
try:
    main(sys.argv[1:])
finally:
    print([name for name in ("pandas", "scipy", "sklearn", "numba") if name in sys.modules])
"""


def test_solve_imports_no_library_for_tables_or_models(tmp_path):
    (path := tmp_path / "coin.sdimacs").write_text("p cnf 1 1\nr 0.5 1 0\n1 0\n")
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, "solve", path], text=True)
    assert "0.5" in printed
    assert printed.splitlines()[-1] == "[]"
