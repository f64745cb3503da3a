"""Certified accuracy against the poisoned share, for BagFlip, bagging and partitions."""

import math
import re
import tempfile

import numpy as np
from measure import print_table
from poisoning_data import ADULT_BINS, LABEL, PIXELS, adult, fashion_mnist, mnist_subset
from sklearn.linear_model import LogisticRegression

import evenhand as eh

BAG_SIZE = 100
TEST_ROWS = 1000
PERCENTS = [0, 0.1, 0.25, 0.5, 1, 2]
WIDEST_PERCENT = 3
THREATS = {
    "One value per row": "poison(1, changes=1)",
    "Any features": f"poison(1, changes={len(PIXELS)})",
    "Backdoor, one value": "backdoor(1, changes=1)",
}


def curves(options):
    if options.mnist is None:
        raise SystemExit("curves needs --mnist.")
    sets = {
        "Fashion-MNIST": (fashion_mnist(options.fashion_mnist), {name: [64] for name in PIXELS}),
        "MNIST subset": (mnist_subset(options.mnist), {name: [128] for name in PIXELS}),
        "Adult": (adult(options.data), ADULT_BINS),
    }
    for name, ((train, test), bins) in sets.items():
        found = _reports(_binned(train, bins), _binned(test[:TEST_ROWS], bins), bins)
        budgets = [math.ceil(percent * len(train) / 100) for percent in PERCENTS]
        print_table(
            name,
            ["Attack", "Method", *(f"{percent}%" for percent in PERCENTS)],
            [
                [*key, *(f"{share * 100:.1f}" for share in report.curve(budgets).accuracy)]
                for key, report in found.items()
            ],
        )
        file = options.charts / f"poisoning-{name.lower().replace(' ', '-')}.svg"
        _draw(found, len(train), name, file)


def _binned(table, bins):
    """Every method gets the same inputs."""
    binned = table.copy()
    binned[list(bins)] = np.column_stack([np.digitize(table[name], bins[name]) for name in bins])
    return binned.astype(np.uint8)


def _reports(train, test, bins):
    base = LogisticRegression(max_iter=1000)
    categories = {name: range(len(thresholds) + 1) for name, thresholds in bins.items()}
    # Threats that need the same votes find them in the checkpoint.
    with tempfile.TemporaryDirectory() as votes:
        shared = {"bag_size": BAG_SIZE, "categories": categories, "checkpoint": votes}
        smoothed = {f"BagFlip {keep}": eh.BagFlip(base, keep=keep, **shared) for keep in (0.9, 0.8)}
        others = {
            "Bagging": eh.BagFlip(base, keep=1, **shared),
            "Partitions": eh.PartitionEnsemble(base, len(train) // BAG_SIZE, checkpoint=votes),
        }
        return {
            (threat, method): eh.certify(
                learner, train, test, label=LABEL, bias=bias, confidence=0.999
            )
            for threat, bias in THREATS.items()
            for method, learner in (smoothed if "backdoor" in bias else smoothed | others).items()
        }


def _draw(reports, rows, title, file):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((9, 2.9), layout="constrained")
    panels = dict(zip(THREATS, figure.subplots(1, len(THREATS), sharey=True), strict=True))
    budgets = np.unique(np.linspace(0, rows * WIDEST_PERCENT / 100, 120).astype(int))
    styles = {"Bagging": "--", "Partitions": ":"}
    for (threat, method), report in reports.items():
        accuracy = report.curve(budgets).accuracy * 100
        panels[threat].plot(budgets * 100 / rows, accuracy, styles.get(method, "-"), label=method)
    for threat, panel in panels.items():
        panel.set(title=threat, xlabel="Poisoned rows (%)", xlim=(0, WIDEST_PERCENT), ylim=(0, 100))
    figure.axes[0].set_ylabel(f"{title}\ncertified accuracy (%)")
    figure.axes[1].legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": title}):
        figure.savefig(file, metadata={"Date": None})
    _shrink(file)


def _shrink(file):
    """Tenths of a point are precise enough, and a page needs no list of fonts."""
    text = re.sub(r"(\d\.\d)\d{2,}", r"\1", file.read_text())
    file.write_text(re.sub(r"'DejaVu Sans'[^;\"]*", "sans-serif", re.sub(r"\s*\n\s*", " ", text)))
