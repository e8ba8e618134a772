import pytest

from stocktui.ui.state.error_text import replace_options


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Keep the last with --set duplicates=last.", "Keep the last with the setting `duplicates=last`."),
        ("Use --set 'splits=2020-01-02:1.5'.", "Use the setting `splits=2020-01-02:1.5`."),
        ("Change --test-start or --end.", "Change the setting `test_start` or the setting `end`."),
        ("Exclude it with --start 2010-01-04.", "Exclude it with the setting `start=2010-01-04`."),
        ("Give one with --over NAME=LOW..HIGH.", "Give one with NAME=LOW..HIGH."),
        ("Use --objective trading, or `stocktui sweep`.", "Use objective=trading, or `stocktui sweep`."),
        ("Use --date 2024-02-08, or a source.", "Use the signal date 2024-02-08, or a source."),
    ],
)
def test_options_become_settings(message, expected):
    assert replace_options(message) == expected


@pytest.mark.parametrize(
    "message",
    [
        "Run: stocktui fetch --universe csi300",
        "Train with `stocktui run --config a.toml`.",
        "There is no file a--end or --end.csv.",
    ],
)
def test_commands_and_file_names_are_unchanged(message):
    assert replace_options(message) == message
