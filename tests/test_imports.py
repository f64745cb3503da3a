import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import evenhand


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions count. import-linter's layers see only circles between packages."""
    graph = grimp.build_graph("evenhand", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules) > 100


def test_no_class_name_is_defined_twice():
    sources = (path for path in Path(evenhand.__file__).parent.rglob("*.py"))
    names = Counter(
        n for path in sources for n in re.findall(r"^class (\w+)", path.read_text("utf-8"), re.M)
    )
    assert [name for name, count in names.items() if count > 1] == []
