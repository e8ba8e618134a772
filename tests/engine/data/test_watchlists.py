"""Resolution of the sources that a watchlist stores."""

from stocktui.engine.data.watchlists import resolve_source


def test_resolved_source_is_independent_of_the_working_directory(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("demo", "@mine", "a.csv"):
        write("", name)
    unchanged_sources = ["demo", "@mine", "x" * 5000]
    assert list(map(resolve_source, [*unchanged_sources, "a.csv", "sz000001"])) == [
        *unchanged_sources,
        str(tmp_path / "a.csv"),
        "000001.SZ",
    ]
