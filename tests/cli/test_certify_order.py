import pytest

from tests.learners.stand_ins import flags


@pytest.mark.parametrize(
    "options",
    [["tree"], ["knn"], ["bagflip", "--partitions", 5], ["bagflip", "--models", 20, "--keep", 1]],
)
def test_the_order_of_columns_does_not_change_the_model(command, tmp_path, options):
    # x4 copies x0 in training alone, so the model has a tie to break.
    train, test = flags(40, columns=4).assign(x4=lambda table: table.x0), flags(12, 5, seed=1)

    def rows(columns):
        files = tmp_path / "train.csv", tmp_path / "test.csv"
        for table, file in zip((train, test), files, strict=True):
            table[columns].to_csv(file, index=False)
        question = "--label", "y", "--bias", "flip(1)", "--json"
        return command("certify", options[0], *files, *question, *options[1:]).json["rows"]

    assert rows(list(train)) == rows(list(train)[::-1])


@pytest.mark.parametrize("kind", [["tree"], ["knn"], ["bagflip", "--partitions", 5]])
def test_headers_in_capitals_and_an_empty_text_column(command, tmp_path, kind):
    train = flags(40, columns=3).assign(home=["own", "rent", None, "own"] * 10)
    test = flags(12, 3, seed=1).assign(home=None)

    def verdicts(spelled):
        files = tmp_path / "train.csv", tmp_path / "test.csv"
        train.rename(columns=spelled).to_csv(files[0], index=False)
        test.to_csv(files[1], index=False)
        question = "--label", "y", "--bias", "flip(1)", "--protected", "x0", "--json"
        rows = command("certify", kind[0], *files, *question, *kind[1:]).json["rows"]
        return [(row["prediction"], row["verdict"]) for row in rows]

    assert verdicts(str.upper) == verdicts(str)


@pytest.mark.parametrize("kind", [["tree"], ["knn"], ["linear"], ["bagflip", "--partitions", 5]])
def test_a_test_file_that_spells_a_category_otherwise_is_refused(command, tmp_path, kind):
    files = tmp_path / "train.csv", tmp_path / "test.csv"
    flags(40, columns=3).assign(home=["own", "rent"] * 20).to_csv(files[0], index=False)
    flags(12, 3, seed=1).assign(home=["OWN", "RENT"] * 6).to_csv(files[1], index=False)
    outcome = command("certify", kind[0], *files, "--label", "y", "--bias", "flip(1)", *kind[1:])
    assert (outcome.status, "both 'own' and 'OWN'" in outcome.err) == (2, True)
