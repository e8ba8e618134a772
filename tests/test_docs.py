"""The documentation is consistent with the code."""

import re
from pathlib import Path

import pytest

import stocktui
from stocktui.engine.config.imported_scores import ImportedScoreSettings
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.models.registry import MODELS, ModelEntry
from tests.engine.helpers import SMALL_MODEL_SETTINGS, assert_same_forecasts, simulate_market

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read_page(page):
    return (ROOT / page).read_text("utf-8")


def test_documented_settings_match_the_schema():
    documented = re.findall(
        r"^\| `(\w+)` \| `?([^|`]*)`? \| ([^|]*) \|$", read_page("docs/settings.md"), re.MULTILINE
    )
    settings = stocktui.list_settings()
    assert documented == [(entry["name"], entry["default"], entry["description"]) for entry in settings]
    expected_names = RunConfig.model_fields.keys() - ImportedScoreSettings.model_fields.keys()
    assert sorted(entry["name"] for entry in settings) == sorted(expected_names)


def test_every_public_name_is_documented_and_typed():
    stub = read_page("stocktui/__init__.pyi")
    assert sorted(re.findall(r" as (\w+)$", stub, re.MULTILINE)) == stocktui.__all__
    for name in stocktui.__all__:
        assert callable(getattr(stocktui, name))
        assert re.search(rf"`{name}[`(]", read_page("docs/api.md")), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)$", read_page(target), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_plugin_model_example_trains_and_predicts(tmp_path, monkeypatch):
    class_name, model_params = "Neighbours", {"example": {"count": 20}}
    code_blocks = re.findall(r"```python\n(.*?)```", read_page("docs/own-models.md"), re.DOTALL)
    (source,) = (code for code in code_blocks if f"class {class_name}(" in code)
    module_name = f"example_{class_name.lower()}"
    (tmp_path / f"{module_name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(MODELS, "example", ModelEntry(f"{module_name}:{class_name}", "An example"))
    run = stocktui.run(
        simulate_market(), **SMALL_MODEL_SETTINGS, models="example,blend", model_params=model_params
    )
    assert run.next().set_index("model").loc["example", ["close_lo", "p_up", "sigma"]].notna().all()
    # The features are float32, so a matrix product depends slightly on the number of rows.
    assert_same_forecasts(stocktui.predict(run, simulate_market()), run.next(), tolerance=1e-5)
