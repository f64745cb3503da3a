"""The data sets of the poisoning benchmark, each as a training and a test table."""

import gzip

import numpy as np
import pandas as pd

LABEL = "label"
PIXELS = [f"pixel{at}" for at in range(28 * 28)]

# Round numbers, chosen without looking at the rows.
ADULT_BINS = {
    "age": [30, 40, 50],
    "education-num": [10, 13, 14],
    "capital-gain": [1, 5000],
    "capital-loss": [1],
    "hours-per-week": [35, 45],
}


def fashion_mnist(folder):
    def read(name, header):
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    def table(part):
        images = read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, len(PIXELS))
        return _images(images, read(f"{part}-labels-idx1-ubyte.gz", 8))

    return table("train"), table("t10k")


def mnist_subset(file):
    cells = np.loadtxt(file, delimiter=",").astype(np.uint8)
    return _split(_images(cells[:, :-1], cells[:, -1]), 500)


def adult(data):
    """The numeric columns, and three text columns as flags."""
    rows = pd.read_csv(data / "tables" / "adult.csv")
    flags = {
        "married": rows["marital-status"] == "Married-civ-spouse",
        "professional": rows["occupation"].isin(["Exec-managerial", "Prof-specialty"]),
        "male": rows["sex"] == "Male",
        LABEL: rows["income-per-year"] == ">50K",
    }
    return _split(
        pd.concat([rows[list(ADULT_BINS)], pd.DataFrame(flags).astype(int)], axis=1), 5000
    )


def _images(pixels, labels):
    return pd.concat([pd.DataFrame(pixels, columns=PIXELS), pd.Series(labels, name=LABEL)], axis=1)


def _split(table, test_rows):
    shuffled = table.sample(frac=1, random_state=0, ignore_index=True)
    return shuffled[test_rows:], shuffled[:test_rows]
