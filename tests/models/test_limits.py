import pytest

import latentzoo as lz
from latentzoo.inference import engine


@pytest.mark.parametrize(
    ("name", "sizes", "limit"),
    [
        ("ideal-point", {"n": 12, "items": 5200}, "5,?000"),
        ("ideal-point", {"items": 3, "categories": 16}, "15"),
        ("grouped-outcomes", {"outcomes": 201}, "200"),
        ("grouped-outcomes", {"outcomes": 100, "predictors": 20}, "2,?000"),
        ("functional-factors", {"n": 30_001, "channels": 6}, "60,000"),
        ("functional-factors", {"n": 20, "channels": 501}, "500"),
        ("multivariate-measurement", {"width": 16}, "45"),
        ("multivariate-measurement", {"width": 8, "factors": 7}, "at most 6"),
    ],
)
def test_input_past_a_limit_is_refused_before_anything_compiles(name, sizes, limit, monkeypatch):
    monkeypatch.delattr(engine, "Density")
    with pytest.raises(lz.InputError, match=limit):
        example = lz.simulate(name, seed=1, **sizes)
        lz.fit(example.model, example.data)


def test_a_graph_past_the_limit_is_refused_without_data():
    with pytest.raises(lz.InputError, match="2 to 9"):
        lz.CausalGraph([f"y{j}" for j in range(10)])
