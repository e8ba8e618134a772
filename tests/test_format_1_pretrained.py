"""A stored pretrained run, and the networks of its base run, load completely.

The archive has simulated prices, and only the files of the base run that `--pretrained` reads. Never
regenerate it.
"""

import tarfile
from pathlib import Path

import pytest

import stocktui
from stocktui.engine.events import FineTuned
from tests.engine.helpers import assert_same_forecasts, get_forecasts, simulate_market


@pytest.fixture(autouse=True)
def stored_home(tmp_path):
    with tarfile.open(Path(__file__).parent / "format_1_pretrained.tar.xz") as archive:
        archive.extractall(tmp_path)


@pytest.mark.filterwarnings("error:.*fitted again")
def test_the_run_forecasts_from_its_saved_models():
    run = stocktui.open_run("stock")
    assert [event.cutoff for event in run.open_journal().read() if isinstance(event, FineTuned)] == [
        "2011-08-31"
    ]
    forecasts = stocktui.predict(run, simulate_market(500))
    assert forecasts["origin_date"].min() > run.next()["origin_date"].max()
    assert forecasts.set_index("model").loc[list(run.config.models), "sigma"].notna().all()


def test_the_stored_networks_give_the_stored_volatility():
    run = stocktui.open_run("stock")
    settings = {**run.config.get_overrides(), "pretrained": "base", "models": "lstm-tcn"}
    new_run = stocktui.run(simulate_market(500).iloc[:-5], **settings)
    actual, expected = (get_forecasts(item).xs("lstm-tcn", level="model") for item in (new_run, run))
    assert_same_forecasts(actual[["sigma"]], expected[["sigma"]], tolerance=1e-5)
