import pytest

import stocktui
from stocktui.engine.features import candidates
from tests.engine.helpers import SMALL_MODEL_OPTIONS, SMALL_MODEL_SETTINGS, parse_strict_json, simulate_market


def get_finding_keys(result):
    return {(finding["kind"], finding["name"]) for finding in result["findings"]}


def test_the_default_protocol_passes(cli, stock):
    status, stdout, _ = cli("audit", stock, *SMALL_MODEL_OPTIONS, "--models", "lstm-rf-df,blend", "--json")
    result = parse_strict_json(stdout)
    assert (status, result["passed"], result["findings"]) == (0, True, [])
    assert len(result["cuts"]) >= 6


@pytest.mark.parametrize(
    ("settings", "expected_finding"),
    [
        ({"fill_calendar": True, "models": "linear"}, ("feature", "return_1")),
        ({"fit_on_all_rows": True, "models": "rf"}, ("stage", "selection")),
        ({"fit_on_all_rows": True, "models": "svr", "features": "range_var_250,natr_14"}, ("stage", "svr")),
        ({"cascade_on_test": True, "models": "lstm-rf-df", "features": "gap"}, ("stage", "lstm-rf-df")),
    ],
)
def test_each_look_ahead_option_is_detected(stock, settings, expected_finding):
    result = stocktui.audit(stock, **SMALL_MODEL_SETTINGS, **settings)
    assert not result["passed"]
    assert expected_finding in get_finding_keys(result)
    assert ("stage", "no-change") not in get_finding_keys(result)


def test_a_column_with_the_next_close_is_reported(cli, stock):
    frame = simulate_market()
    frame.assign(extra=frame["close"].shift(-1)).to_csv(stock, index=False)
    status, stdout, _ = cli("audit", stock, *SMALL_MODEL_OPTIONS, "--models", "linear", "--json")
    result = parse_strict_json(stdout)
    assert (status, result["status"]) == (1, "failed")
    assert ("column", "extra") in get_finding_keys(result)


def test_a_centred_moving_average_is_reported(stock, monkeypatch):
    monkeypatch.setattr(
        candidates,
        "_compute_calendar_features",
        lambda series: {"centred": series.close.rolling(3, center=True).mean()},
    )
    assert [
        name
        for kind, name in get_finding_keys(stocktui.audit(stock, **SMALL_MODEL_SETTINGS, models="linear"))
        if kind == "feature"
    ] == ["centred"]


def test_an_extra_column_makes_the_audit_inconclusive_unless_it_is_unused(cli, stock):
    frame = simulate_market()
    frame.assign(moving_average=frame["close"].rolling(5).mean()).to_csv(stock, index=False)
    status, stdout, _ = cli("audit", stock, *SMALL_MODEL_OPTIONS, "--models", "linear")
    assert status == 1
    assert "INCONCLUSIVE" in stdout and "moving_average" in stdout and "PASSED" not in stdout
    result = stocktui.audit(stock, **SMALL_MODEL_SETTINGS, models="linear", features="moving_average")
    assert (result["passed"], result["status"], result["findings"]) == (False, "inconclusive", [])
    assert result["unverified_columns"] == ["moving_average"]
    assert stocktui.audit(stock, **SMALL_MODEL_SETTINGS, models="linear", features="gap")["passed"]
