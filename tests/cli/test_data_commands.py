import json
import subprocess
import sys

from stocktui.engine.data.simulation import simulate_bars
from tests.engine.data.vendors.fake_tushare_server import TOKEN


def run_cli_process(*arguments, stdin_text=""):
    command = [sys.executable, "-m", "stocktui", *map(str, arguments)]
    return subprocess.run(command, input=stdin_text, capture_output=True, text=True, check=False)


def test_inspect_reports_unadjusted_closes_and_failed_files(prices, write):
    directory = write(prices.to_csv(), "prices/good.csv").parent
    write("", "prices/bad.csv")
    document = json.loads(run_cli_process("inspect", directory, "--json").stdout)
    expected = {"symbol": "600000.SH", "rows": 300, "first_date": "2017-01-03"}
    expected |= {"first_close": prices["close"].iloc[0], "last_close": prices["close"].iloc[-1]}
    assert expected.items() <= document["series"][0].items()
    assert [failure["source"] for failure in document["failed"]] == ["bad.csv"]


def test_inspect_rejects_ambiguous_dates_until_date_order_is_set(write):
    path = write("date,name,close\n01/02/2024,\x1b[2Jname,1.5\n02/02/2024,\x1b[2Jname,1.6\n")
    rejection = run_cli_process("inspect", path)
    assert (rejection.returncode, rejection.stdout, len(rejection.stderr.splitlines())) == (2, "", 2)
    output = run_cli_process("inspect", path, "--set", "date_order=dmy").stdout
    assert "from 2024-02-01 to 2024-02-02" in output and "\x1b" not in output


def test_output_escapes_characters_outside_the_encoding(prices, write, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    path = write(prices.assign(name="浦发银行").to_csv(index=False))
    result = run_cli_process("inspect", path)
    assert result.returncode == 0, result.stderr
    assert "浦发银行".encode("ascii", "backslashreplace").decode() in result.stdout
    assert json.loads(run_cli_process("inspect", path, "--json").stdout)["series"][0]["name"] == "浦发银行"


def test_run_directory_and_output_contain_no_token(server, home):
    server.tables["daily"] = simulate_bars(900, 0, "600000.SH")
    result = run_cli_process("run", "600000", "--models", "linear", "--preset", "quick")
    assert result.returncode == 0, result.stderr
    assert list(home.rglob("predictions.csv"))
    assert TOKEN not in result.stdout + result.stderr
    assert not [path for path in home.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


def test_token_watchlist_and_fetch_commands(server, monkeypatch, home):
    monkeypatch.delenv("TUSHARE_TOKEN")
    results = [
        run_cli_process("token", stdin_text=f"{TOKEN}\n"),
        run_cli_process("watchlist", "banks", "sh600000", "600036", "demo"),
        run_cli_process("fetch", "@banks", "--json"),
        run_cli_process("watchlist", "banks", "600036.sh", "--remove", "--json"),
        run_cli_process("watchlist", "banks", "601318"),
        run_cli_process("watchlist", "banks", "--delete", "--json"),
    ]
    assert [result.returncode for result in results] == [0, 0, 2, 0, 2, 0]
    fetched = json.loads(results[2].stdout)
    assert [(download["symbol"], download["new_rows"]) for download in fetched["fetched"]] == [
        ("600000.SH", 300)
    ]
    assert [failure["source"] for failure in fetched["failed"]] == ["600036.SH"]
    assert json.loads(results[3].stdout) == {"watchlists": {"banks": ["600000.SH", "demo"]}}
    assert json.loads(results[5].stdout) == {"watchlists": {}}
    assert not any(TOKEN in result.stdout + result.stderr for result in results)
    files_with_token = [
        path.name for path in home.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()
    ]
    assert files_with_token == ["tushare-token"]
