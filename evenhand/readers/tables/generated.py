"""A generated table, for trying Evenhand without data of your own."""

import numpy as np
import pandas as pd


def loan_applications(rows: int = 10_000, random_state: int = 0) -> pd.DataFrame:
    """Made-up applicants. Sex and region affect the loan only by way of work and income.

    The columns are sex, region, age, work, income, debt and loan ("approved" or "denied").
    """
    random = np.random.default_rng(random_state)
    sex = random.choice(["female", "male"], rows)
    region = random.choice(["north", "south"], rows, p=[0.6, 0.4])
    age = random.integers(20, 66, rows)
    part_time = random.random(rows) < np.where(sex == "female", 0.45, 0.1)
    full_time = random.choice(["employed", "self-employed"], rows, p=[0.8, 0.2])
    level = 10.3 + 0.008 * age - 0.7 * part_time - 0.06 * (region == "south")
    income = random.lognormal(level, 0.35).round(-2)
    debt = (random.gamma(2, 4000, rows) * (random.random(rows) < 0.6)).round(-2)
    merit = 3 * np.log(income / 30_000) - debt / 8000 + random.logistic(0, 0.4, rows)
    return pd.DataFrame(
        {
            "sex": sex,
            "region": region,
            "age": age,
            "work": np.where(part_time, "part-time", full_time),
            "income": income,
            "debt": debt,
            "loan": np.where(merit > 0, "approved", "denied"),
        }
    )
