"""Audit a year's hiring scores: by sex, by race and by both, at two cut-offs."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import evenhand as eh

AUDIT = """
format_version = 1
title = "Screening scores"

data = "applicants.csv"
decision = "score"
favorable = "high"
protected = ["sex", "race"]

[[check]]
run = "verify"
threshold = ["median", 70]
census = true
unknown = ["Declined"]
min_group_share = 0.02
"""

random, rows = np.random.default_rng(0), 4000
applicants = pd.DataFrame(
    {
        "sex": random.choice(["Female", "Male", "Declined"], rows, p=[0.47, 0.5, 0.03]),
        "race": random.choice(["Asian", "Black", "White", "Other"], rows, p=[0.2, 0.2, 0.59, 0.01]),
    }
)
applicants["score"] = random.normal(60 + 2 * (applicants["sex"] == "Male"), 12).round()

with TemporaryDirectory() as folder:
    applicants.to_csv(Path(folder, "applicants.csv"), index=False)
    Path(folder, "audit.toml").write_text(AUDIT, encoding="utf-8")
    report = eh.audit(Path(folder, "audit.toml"))

for check in report.checks:
    print(f"{check.name}: {check.verdict}\n  {check.finding}")
