import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh


def test_a_declared_graph_folds_hidden_bins_into_their_column():
    people = eh.DeclaredPopulation(
        {
            "sex": eh.Categorical({"F": 0.5, "M": 0.5}),
            "age": eh.Given(["sex"], {"F": eh.Normal(40, 9), "M": eh.Normal(44, 9)}),
            "_band": eh.Bins("age", [40]),
            "pay": eh.Given(["_band"], {}, otherwise=eh.Normal(0, 1)),
        }
    )
    assert set(people.graph({"sex": "F"}).edges) == {("sex", "age"), ("age", "pay")}
    assert set(people.graph()) == {"sex", "age", "pay"}
    with pytest.raises(eh.InputError, match="fits 0 parts"):
        people.graph({"sex": "X"})


def test_each_group_has_the_graph_of_its_own_rows():
    a, b, sex = np.random.default_rng(0).integers(2, size=(3, 2000))
    table = pd.DataFrame({"a": a, "b": np.where(sex, a, b), "sex": np.where(sex, "F", "M")})
    model = DecisionTreeClassifier().fit(table[["a", "b"]], table.a & table.b)
    options = {"protected": ["sex"], "favorable": 1}
    people = eh.verify(model, table, **options).population
    graph = people.graph({"sex": "F"})
    assert isinstance(graph, nx.DiGraph)
    assert set(graph) == {"a", "b", "sex"}
    assert [set(edge) for edge in graph.edges] == [{"a", "b"}]
    assert nx.utils.graphs_equal(people.declared().graph({"sex": "F"}), graph)
    given = eh.verify(model, table, structure={"a": ["b"]}, **options).population
    assert list(given.graph({"sex": "M"}).edges) == [("b", "a")]
    with pytest.raises(eh.InputError, match="no group"):
        people.graph({"sex": "X"})
