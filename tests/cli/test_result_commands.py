import html
import shlex
import tomllib

import pytest

from stocktui.cli.result_output import print_summary
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.reporting.html_report import render_html_report
from stocktui.engine.reporting.run_document import build_run_json
from stocktui.engine.reporting.trading_sections import TradingReport
from stocktui.engine.storage.run_directory import RunDirectory
from tests.engine.evaluation.builders import build_predictions
from tests.engine.storage.builders import build_stored_run, run_command


def test_summary_output_includes_verdicts_and_next_forecast(capsys):
    run = build_stored_run(build_predictions(150, 4, pooled=True), pooled=True)
    print_summary(run.summary(), run.next(), run.config)
    output, document = capsys.readouterr().out, build_run_json(run, run.summary())
    assert all(verdict["text"] in output for verdict in (*document["verdicts"].values(), document["ranking"]))
    assert [(row["date"], row["rank"]) for row in document["next"]] == [
        ("2015-08-03", rank) for rank in (1, 2, 3, 4)
    ]


def test_summary_output_names_failed_symbol_and_omits_empty_ranking(capsys):
    table = build_predictions(150, 2, pooled=True)
    run = build_stored_run(table, pooled=True)
    summary = run.summary() | {"failed": {"gone.csv": "There is no such file."}}
    assert summary["ranking"]["result"] == "too_little_data"
    print_summary(summary, run.next(), run.config)
    report = render_html_report(run, run.config, summary, table, TradingReport(None, "", None, None))
    for output in (capsys.readouterr().out, report):
        assert "gone.csv" in output
        assert summary["ranking"]["text"] in html.unescape(output)
        assert "Quantile" not in output


def test_each_trading_config_counts_as_a_trial(capsys):
    run = build_stored_run()
    first = run_command(capsys, "backtest", run.id, "--json")
    with_higher_costs = run_command(capsys, "backtest", run.id, "--set", "commission=0.01", "--json")
    assert with_higher_costs["statistics"]["total_return"] < first["statistics"]["total_return"]
    run.delete()
    repeated = run_command(capsys, "backtest", build_stored_run().id, "--json")
    assert (first["tries"], repeated["tries"], repeated["trades"]) == (1, 2, first["trades"])
    assert repeated["statistics"]["deflated_sharpe"] < first["statistics"]["deflated_sharpe"]
    assert repeated["text"] in run_command(capsys, "backtest", "last", "--log")


@pytest.mark.parametrize(
    ("command_line", "expected_text"),
    [
        ("backtest last --set horizon=5", "horizon"),
        ("backtest last --symbol NOPE", "'NOPE'"),
        ("backtest nothing", "'nothing'"),
        ("export last --format pdf", "csv, json, html"),
        ("compare last", "at least two"),
        ("runs --name last last", "'last'"),
        ("runs --toml last --delete last", "--toml"),
        ("evening last --out table.xls", "table.xls"),
    ],
)
def test_invalid_arguments_exit_with_status_2(capsys, command_line, expected_text):
    build_stored_run(build_predictions(5))
    assert expected_text in run_command(capsys, *command_line.split(), status=2)


def test_runs_are_listed_named_filtered_and_deleted(capsys):
    first, second = (
        build_stored_run(build_predictions(5), seed=7),
        build_stored_run(build_predictions(5), fill_calendar=True),
    )
    RunDirectory.create(RunConfig.from_settings())
    run_command(capsys, "runs", "--name", first.id, "[red]Keeper")

    def list_run_ids(*search_terms):
        return [row["id"] for row in run_command(capsys, "runs", *search_terms, "--json")["runs"]]

    assert list_run_ids("done") == [second.id, first.id] and list_run_ids("keeper", "s000") == [first.id]
    text = run_command(capsys, "runs")
    assert "[red]Keeper" in text and "done, leakage options" in text and "queued" in text
    assert (
        RunConfig.from_settings(**tomllib.loads(run_command(capsys, "runs", "--toml", "[red]Keeper")))
        == first.config
    )
    assert shlex.split(run_command(capsys, "runs", "--command", first.id))[-2:] == ["--seed", "7"]
    run_command(capsys, "runs", "--delete", first.id, "--delete", "nothing", status=2)
    (second.path / "summary.json").write_text("{")
    assert list_run_ids("damaged") == [second.id]
    run_command(capsys, "runs", "--delete", second.id)
    assert list_run_ids("s000") == [first.id]


def test_export_prints_the_paths_that_it_writes(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = build_stored_run(build_predictions(5))
    assert (
        run_command(capsys, "export", "last", "--format", "HTML").strip() == f"stocktui-{run.id}/report.html"
    )
    assert (tmp_path / f"stocktui-{run.id}" / "report.html").is_file()


def test_reopened_run_counts_later_trials(capsys, tmp_path):
    run = build_stored_run()
    run_command(capsys, "backtest", run.id, "--set", "threshold=0.01")
    assert run_command(capsys, "attach", run.id, "--json")["tries"] == 2
    assert "2 trials" in run_command(capsys, "attach", run.id)
    run_command(capsys, "export", run.id, "--out", tmp_path / "out")
    assert "2 trials" in (tmp_path / "out/report.html").read_text("utf-8")


def test_run_list_shows_outcome_and_setting_overrides(capsys):
    build_stored_run(build_predictions(5), window=20)
    assert run_command(capsys, "runs").split()[-5:] == ["too", "little", "data", "standard", "window=20"]
