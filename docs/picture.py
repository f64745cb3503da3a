"""Draw report.png, the first screen of an audit of ProPublica's COMPAS table.

./run python -m docs.picture compas.csv
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import evenhand as eh
from tests.reports import chromium

SCREEN = {"width": 1280, "height": 730}
AUDIT = """
title = "Audit of COMPAS risk scores"
data = "compas.csv"
decision = "score_text"
favorable = "Low"
protected = ["sex", "race"]
label = "two_year_recid"
favorable_label = 0

[[check]]
name = "Low scores"
run = "verify"
"""

table, picture = Path(sys.argv[1]).resolve(), Path(__file__).resolve().with_name("report.png")
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    shutil.copy(table, "compas.csv")
    Path("audit.toml").write_text(AUDIT)
    eh.audit("audit.toml").to_html("report.html")
    with chromium.launched() as browser:
        tab = browser.new_page(viewport=SCREEN)
        tab.goto(Path("report.html").resolve().as_uri())
        tab.screenshot(path=picture)
