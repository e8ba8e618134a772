"""Every key that a command prints with --json is documented in docs/api.md."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from stocktui.cli.dispatch import COMMANDS, build_command
from tests.engine.helpers import SMALL_MODEL_SETTINGS, parse_strict_json, simulate_market

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
# Anchor -> text, for each section that describes an object.
SECTIONS = {
    re.sub(r"[^\w -]", "", title).lower().replace(" ", "-"): text
    for title, text in re.findall(r"(?ms)^### (.*?)\n(.*?)(?=^##|\Z)", PAGE.partition("## JSON output")[2])
}

SMALL = " ".join(f"--set {name}={value}" for name, value in SMALL_MODEL_SETTINGS.items()) + " --models linear"
UNIVERSE = "pool.csv --universe members.csv --benchmark index.csv"
# Each scenario is a list of the section that documents a command's output, and the command line.
SCENARIOS = {
    "stocks": [
        ("inspect", "inspect bars/0.csv absent.csv"),
        ("run", f"run bars/0.csv bars/1.csv absent.csv {SMALL} --end 2012-06-29 --out first"),
        ("run", "resume first"),
        ("run", "attach first"),
        ("predict", "scenario first --change 1%"),
        ("backtest", "backtest first"),
        ("compare", f"sweep bars/0.csv {SMALL} --end 2012-06-29 --over threshold=0,0.1%"),
        ("compare", "compare first last"),
        ("tune", f"tune bars/0.csv {SMALL} --trials 2 --over linear.penalty_scale=1,10"),
        ("audit", f"audit bars/0.csv {SMALL} --set fit_on_all_rows=true"),
        ("runs", "runs"),
        ("runs", "runs --name first base"),
        ("runs", "runs --toml base"),
        ("runs", "runs --command base"),
        ("runs", "runs --delete base"),
        ("other-commands", "experiments"),
    ],
    "universe": [
        ("run", f"run {UNIVERSE} {SMALL} --test-start 2011-09-01 --end 2012-02-29 --out ranked"),
        ("predict", "predict ranked"),
        ("backtest", "backtest ranked --set strategy=top-k --set top_k=2 --set trade_every=2 --capacity"),
        ("orders", "orders ranked --cash 100000 --holdings holdings.csv --date 2012-02-29"),
        ("risk", "risk ranked --date 2012-02-29"),
        ("evening", "evening ranked --replay 2012-03-01 --end 2012-03-06"),
        (
            "other-commands",
            "export ranked --out out --format json --no-capacity --cash 1e5 --date 2012-02-29",
        ),
        ("factor", f"factor {UNIVERSE} --expression 'Std($change, 5)'"),
        ("run", f"import-scores scores.csv {UNIVERSE} --out imported"),
        ("compare", "compare ranked imported"),
    ],
    "paper": [("reproduce", f"reproduce lstm-tcn bars/0.csv {SMALL} --start 2011-01-04 --end 2012-11-29")],
    "setup": [
        ("fetch", "fetch 600000.SH"),
        ("other-commands", "watchlist banks 600000.SH"),
        ("other-commands", "token --status"),
        ("other-commands", "settings"),
        ("other-commands", "pretrained"),
    ],
}


def list_documented_paths(anchor):
    """Return the dotted paths of the section `anchor`, including those of the objects that it links to."""
    text = SECTIONS[anchor]
    paths = [
        path
        for included in re.findall(r"keys of \[.*?\]\(#(.*?)\)", text)
        for path in list_documented_paths(included)
    ]
    for keys, meaning in re.findall(r"(?m)^\| (`.*?) \| (.*) \|$", text):
        names, _, parent = keys.partition(" in ")
        row_paths = [f"{parent.strip('`')}.{name}".lstrip(".") for name in re.findall("`(.*?)`", names)]
        links = re.findall(r"\]\(#(.*?)\)", meaning)
        nested_paths = [path for link in links for path in list_documented_paths(link)]
        paths += [*row_paths, *(f"{path}.{nested}" for path in row_paths for nested in nested_paths)]
    return paths


def list_key_paths(value, parent=()):
    if isinstance(value, list):
        return {path for item in value for path in list_key_paths(item, parent)}
    items = value.items() if isinstance(value, dict) else ()
    return {path for key, item in items for path in {(*parent, key), *list_key_paths(item, (*parent, key))}}


def find_undocumented_keys(document, anchor):
    """Return the paths in `document` that the section `anchor` lacks. A word in capitals matches any name."""
    patterns = {
        re.sub("[A-Z]{2,}", "[^/]+", "/".join(parts[:length]))
        for parts in (path.split(".") for path in list_documented_paths(anchor))
        for length in range(1, len(parts) + 1)
    }
    is_documented = re.compile("|".join(patterns)).fullmatch
    return sorted(path for path in map("/".join, list_key_paths(document)) if not is_documented(path))


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """Make the working directory one with the files that the scenarios name."""
    monkeypatch.chdir(tmp_path)
    stocks = [simulate_market(seed=seed, symbol=f"SIM00{seed}") for seed in range(7)]
    Path("bars").mkdir()
    for index in (0, 1):
        stocks[index].to_csv(f"bars/{index}.csv", index=False)
    stocks.pop().to_csv("index.csv", index=False)
    pool = pd.concat(stocks)
    pool.to_csv("pool.csv", index=False)
    pool[["trade_date", "ts_code", "vol"]].rename(columns={"vol": "score"}).to_csv("scores.csv", index=False)
    spells = "".join(f"{symbol},2000-01-01,2030-01-01\n" for symbol in pool["ts_code"].unique())
    Path("members.csv").write_text(f"symbol,start_date,end_date\n{spells}")
    Path("holdings.csv").write_text("symbol,shares\nSIM001,100\n600000.SH,100\n")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_printed_key_is_documented(cli, inputs, server, scenario):
    undocumented = {}
    for anchor, line in SCENARIOS[scenario]:
        _, output, errors = cli(*shlex.split(line), "--json")
        assert output, errors
        undocumented[line] = find_undocumented_keys(parse_strict_json(output), anchor)
    for path in Path().glob("out/results.json"):
        undocumented[path.name] = find_undocumented_keys(json.loads(path.read_text()), "resultsjson")
    assert {line: paths for line, paths in undocumented.items() if paths} == {}


def test_the_scenarios_cover_every_command_with_json():
    covered = {line.split()[0] for scenario in SCENARIOS.values() for _, line in scenario}
    with_json = {
        name for name in COMMANDS if any("--json" in option.opts for option in build_command(name).params)
    }
    # `cancel` needs a run in progress, and prints only its id.
    assert with_json - covered == {"cancel"}


def test_a_key_that_is_documented_only_for_another_object_is_reported():
    document = {"verdicts": {"close": {"result": "worse", "sharpe": 1}}, "next": [{"rank": 1, "text": ""}]}
    assert find_undocumented_keys(document, "run") == ["next/text", "verdicts/close/sharpe"]
