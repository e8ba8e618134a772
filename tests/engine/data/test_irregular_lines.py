"""Lines and cells that spreadsheets and editors add to files of scores, members and holdings."""

from stocktui.engine.config.data import DataSettings
from stocktui.engine.data.holdings import read_holdings
from stocktui.engine.data.scores import load_scores
from stocktui.engine.data.universe import load_membership


def test_totals_row_is_not_a_score(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("date,symbol,score\n2015-01-13,AAA,0.5\n2015-01-13,SUM,0.25\nTotal,,0.75\n")
    assert load_scores(path, DataSettings())["score"].tolist() == [0.5, 0.25]


def test_punctuation_is_not_a_member(tmp_path):
    path = tmp_path / "members.csv"
    path.write_text("```csv\nsymbol,start_date,end_date\n---,,\nAAA,2015-01-13,\n```\n")
    assert load_membership(DataSettings(universe=str(path))).list_members() == ["AAA"]


def test_name_of_a_position_has_no_control_characters(tmp_path):
    path = tmp_path / "holdings.csv"
    path.write_text('symbol,name,shares\n600000,"\x1b[32mBank\nA",100\n')
    (position,) = read_holdings(path)
    assert position.name.isprintable() and "Bank" in position.name
