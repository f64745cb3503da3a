"""The examples in the README, the manual and examples/ run as they are written.

A page's blocks run in order, in one folder. For the README and the tutorial it holds the
repository's examples/ and nothing else. For other pages it starts with loans.csv, train.csv,
test.csv, model.skops, old.skops and new.skops; a page's Python may write more.
A block that opens with a comment naming a file, such as `# audit.toml`, is saved as that file.
"""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import skops.io
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FIRST_STEPS = [ROOT / "README.md", ROOT / "docs" / "tutorial.md"]
# These need the network, a clock or tables that are not in the repository.
NOT_RUN = ("pip ", "pytest", "python benchmarks/", "python examples/optional/")
COMMAND = re.compile(r"^[ \t]*(?:\$ |- run: |- )?(?:\./run )?(evenhand [a-z-].*)$", re.MULTILINE)


def blocks_of(page):
    return re.findall(r"^```([^\n]*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands_in(language, block):
    block = block.replace("\\\n", " ")
    if language == "sh":
        lines = [line.removeprefix("./run ") for line in block.splitlines()]
        return [line for line in lines if line.partition("#")[0] and not line.startswith(NOT_RUN)]
    return [] if language.startswith("python") else COMMAND.findall(block)


def needs_files(page):
    runs = any(kind == "python" or commands_in(kind, block) for kind, block in blocks_of(page))
    return runs and page not in FIRST_STEPS


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    words = (re.sub(r"\]\(.*?\)|[^\w -]", "", heading) for heading in headings)
    return {each.lower().replace(" ", "-") for each in words}


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    train, loans = eh.loan_applications(400, random_state=1), eh.loan_applications(2000)
    for name, table in {"loans": loans, "train": train, "test": loans[:20]}.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    for name, depth in {"model": 3, "old": 2, "new": 3}.items():
        tree = DecisionTreeClassifier(max_depth=depth, random_state=0)
        skops.io.dump(tree.fit(train[["age", "income"]], train["loan"]), folder / f"{name}.skops")
    return folder


def run_line(line, command):
    program, *words = shlex.split(line, comments=True)
    assert program == "evenhand", f"This test cannot run: {line}"
    redirected = words[-1] if words[-2:-1] == [">"] else None
    outcome = command(*(words[:-2] if redirected else words))
    assert outcome.status in (0, 1, 3), f"{line}\n{outcome.err}"
    assert outcome.out or outcome.err
    if redirected:
        Path(redirected).write_text(outcome.out, "utf-8")


def run_page(page, command, capsys):
    names = {"__name__": "example"}
    for language, block in blocks_of(page):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
            for name in re.findall(r"^def (test_\w+)", block, re.MULTILINE):
                names[name]()
            capsys.readouterr()
        elif file := re.match(r"(?:#|c) ([\w-]+\.\w+)\n", block):
            Path(file[1]).write_text(block, "utf-8")
        for line in commands_in(language, block):
            run_line(line, command)


@pytest.mark.parametrize("page", [*filter(needs_files, PAGES)], ids=lambda page: page.name)
def test_a_pages_examples_run(page, files, command, tmp_path, monkeypatch, capsys):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    run_page(page, command, capsys)


@pytest.mark.parametrize("page", FIRST_STEPS, ids=lambda page: page.name)
def test_the_first_steps_run_in_a_fresh_clone(page, command, tmp_path, monkeypatch, capsys):
    shell = "".join(block for kind, block in blocks_of(page) if kind == "sh").replace("\\\n", " ")
    # A fresh clone has nothing on PATH.
    assert [line for line in shell.splitlines() if not line.startswith("./run ")] == []
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    run_page(page, command, capsys)
    assert Path("report.html").exists()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_prints_a_result(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors_of(path), f"{target}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_paths_of_code_exist(page):
    """A path names a .py file or ends in a slash, from the repository or from the package."""
    for name in re.findall(r"`([\w./]+(?:\.py|/))`", prose_of(page)):
        if not name.startswith("DATA/"):
            assert (ROOT / name).exists() or (ROOT / "evenhand" / name).exists(), name


def test_the_api_reference_is_that_of_the_source():
    page = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]()
    assert (ROOT / "docs" / "api.md").read_text("utf-8") == page, "Run python docs/make_api.py"
