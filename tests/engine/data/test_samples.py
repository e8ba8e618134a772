"""The bundled sample sources."""

import pytest

from stocktui.engine.data.bars import Bars
from stocktui.engine.data.samples import INDEX_SAMPLES, SIMULATED, get_sample_path, write_simulated_samples
from tests.engine.data.helpers import has_note, read_bars


def test_demo_matches_the_arch_dataset():
    from arch.data import sp500

    bars = read_bars("demo")
    assert bars.frame["close"].to_dict() == sp500.load()["Close"].to_dict()
    assert (bars.market, bars.simulated) == ("us", False)


@pytest.mark.parametrize("source", [*INDEX_SAMPLES, *SIMULATED])
def test_samples_have_the_simulated_flag_and_round_trip_through_parquet(source):
    bars = read_bars(source)
    assert bars.simulated == has_note(bars, "Simulated") == (source in SIMULATED)
    assert bars.returns[1:].notna().all()
    restored = Bars.from_parquet(bars.to_parquet())
    assert restored.frame.equals(bars.frame) and restored.notes == bars.notes


def test_sample_files_match_the_simulator_output(tmp_path):
    write_simulated_samples(tmp_path)
    for source in SIMULATED:
        assert (tmp_path / get_sample_path(source).name).read_text() == get_sample_path(source).read_text()
