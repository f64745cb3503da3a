"""Draw report.png from generated data: `./run python -m docs.picture`."""

import tempfile
from pathlib import Path

from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from tests.reports import chromium

WIDTH, MARGIN = 900, 12

train, fresh = eh.loan_applications(random_state=0), eh.loan_applications(random_state=1)
model = DecisionTreeClassifier(max_depth=4, random_state=0)
model.fit(train[["age", "income", "debt"]], train["loan"])
report = eh.verify(model, fresh, protected=["sex", "region"], favorable="approved")

with tempfile.TemporaryDirectory() as folder, chromium.launched() as browser:
    report.to_html(page := Path(folder, "report.html"))
    tab = browser.new_page(viewport={"width": WIDTH, "height": 1200})
    tab.goto(page.as_uri())
    last = tab.locator(".scroll").first.bounding_box()
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + MARGIN}
    tab.screenshot(path=Path(__file__).with_name("report.png"), clip=clip)
