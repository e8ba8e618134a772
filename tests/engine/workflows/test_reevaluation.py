import json
import subprocess
import sys

import pytest

import stocktui
from stocktui.engine.data.simulation import simulate_bars
from stocktui.engine.storage.trials import record_trial
from stocktui.engine.workflows.reevaluation import get_current_summary


@pytest.fixture
def run():
    return stocktui.run(simulate_bars(500, 0, "SIM000", events=False), preset="quick", models="linear")


def test_win_stored_under_earlier_rules_is_reevaluated_and_cached(run):
    expected, path = run.summary(), run.path / "summary.json"
    assert expected["verdicts"]["close"]["result"] != "beats_baseline"
    stored = json.loads(path.read_text())
    del stored["rules_version"], stored["flaw"]
    stored["verdicts"]["close"]["result"] = "beats_baseline"
    path.write_text(json.dumps(stored))
    assert run.summary() == expected
    assert json.loads(path.read_text()) == stored
    code = (
        "import sys; from stocktui.engine.storage.run_index import find_run;"
        "from stocktui.engine.workflows.reevaluation import read_summary;"
        "print(read_summary(find_run('last'))['verdicts']['close']['result'], 'pandas' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.split() == [expected["verdicts"]["close"]["result"], "False"]


def test_recomputed_summary_keeps_input_warnings_and_records_no_trial(run):
    run.update_metadata(input_warnings={"SIM000": "trained symbol", "OTHER": "failed symbol"})
    stored = run.summary()
    config = run.config.with_changes(score_end=stored["first_date"])
    summary = get_current_summary(run, config)
    assert (summary["days"], summary["tries"]) == (1, stored["tries"] + 1)
    assert summary["warnings"][-1] == "trained symbol"
    assert get_current_summary(run)["tries"] == stored["tries"]
    record_trial(run, config)
    assert get_current_summary(run)["tries"] == stored["tries"] + 1
