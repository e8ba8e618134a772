"""Released command, option, action and preference names stay valid, and every string target resolves."""

import importlib.util
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
from textual.actions import parse as parse_action
from textual.widget import Widget

from stocktui.cli.dispatch import build_command
from stocktui.engine.core.paths import get_package_directory
from stocktui.engine.models.base import Model
from stocktui.engine.models.external import ENTRY_POINT_GROUP
from stocktui.engine.models.registry import MODELS, get_model_class
from stocktui.ui.actions import ACTIONS, PANES
from stocktui.ui.app import StockApp, resolve_handler
from stocktui.ui.panes.base import PaneSpec
from stocktui.ui.state.preferences import CHOICES, Preferences, get_preferences_path
from stocktui.ui.themes import load_themes

SETTING_OPTIONS = (
    "--models --features --preset --start --end --test-start --seed --pooled --scheduler --config --set"
)
RELEASED_OPTIONS = {
    "app": SETTING_OPTIONS,
    "run": f"{SETTING_OPTIONS} --out --detach --json",
    "attach": "--json",
    "resume": "--detach --json --wait",
    "cancel": "",
    "predict": "--end --json",
    "scenario": "--change --volume --symbol --json",
    "evening": "--out --json",
    "reproduce": f"{SETTING_OPTIONS} --as-written --ablate --out --json",
    "audit": f"{SETTING_OPTIONS} --json",
    "sweep": f"{SETTING_OPTIONS} --over --json",
    "settings": "--json",
    "inspect": "--start --end --config --set --json",
    "fetch": "--json",
    "watchlist": "--add --remove --delete --json",
    "token": "--status --forget",
    "backtest": "--symbol --log --config --set --start --end --json",
    "runs": "--name --delete --toml --command --json",
    "compare": "--json",
    "export": "--out --format --set --json",
}
RELEASED_ACTION_IDS = """
    run cancel open settings what_if scenario sweep audit reproduce predict resume export config copy symbol
    model model_back fold token save_watchlist pane_data pane_features pane_training pane_charts pane_scores
    pane_why pane_backtest pane_watchlist pane_history pane_lab view view_back panel panel_back maximise theme
    up_colour markers palette help leave quit filter mark compare name delete less more crosshair_left
    crosshair_right zoom_in zoom_out pan_left pan_right chart_start chart_end stretch reset choose sort
    column_left column_right up down page_up page_down top bottom
"""
RELEASED_MODEL_NAMES = """
    no-change frequency har garch selection deep-lstm linear boost rf svr lstm tcn lstm-tcn lstm-rf lstm-rf-df
    blend
"""


@pytest.fixture(scope="module")
def pane_specs():
    return [pkgutil.resolve_name(entry.target) for entry in PANES.values()]


@pytest.fixture(scope="module")
def panel_specs(pane_specs):
    return [panel for spec in pane_specs for panel in spec.panels.values()]


@pytest.mark.parametrize("command_name", RELEASED_OPTIONS)
def test_released_commands_keep_their_options(command_name):
    option_names = {name for parameter in build_command(command_name).params for name in parameter.opts}
    assert set(RELEASED_OPTIONS[command_name].split()) <= option_names


def test_released_action_ids_exist():
    assert set(RELEASED_ACTION_IDS.split()) <= ACTIONS.keys()


def test_released_preference_keys_and_values_are_stored():
    assert {"market", "red", "green"} <= set(CHOICES["up_colour"])
    assert {"braille", "blocks", "ascii"} <= set(CHOICES["markers"])
    assert {"colour-blind", "dark", "high-contrast", "light"} <= load_themes()[0].keys()
    preferences = Preferences("light", "red", "ascii", {"run": "f5"})
    preferences.save()
    expected_text = 'theme = "light"\nup_colour = "red"\nmarkers = "ascii"\n\n[keys]\nrun = "f5"\n'
    assert get_preferences_path().read_text() == expected_text
    assert Preferences.load() == preferences


def test_every_registry_entry_resolves_to_a_model():
    assert set(RELEASED_MODEL_NAMES.split()) <= MODELS.keys()
    for name in MODELS:
        assert issubclass(get_model_class(name), Model)


def test_every_pane_target_resolves(pane_specs):
    assert {type(spec) for spec in pane_specs} == {PaneSpec}


def test_every_handler_target_resolves(panel_specs):
    targets = [action.target for action in ACTIONS.values() if action.is_handler]
    for target in (*targets, *(panel.on_select for panel in panel_specs if panel.on_select)):
        assert callable(resolve_handler(target))


def test_every_panel_action_resolves(panel_specs):
    panel_classes = {panel.widget_class.scope: panel.widget_class for panel in panel_specs}
    for action in ACTIONS.values():
        assert set(action.scopes) <= {*PANES, *panel_classes}
        for scope in () if action.is_handler else action.scopes:
            assert callable(getattr(panel_classes[scope], f"action_{parse_action(action.target)[1]}"))


def test_every_type_selector_in_the_stylesheet_names_a_widget(pane_specs):
    def list_class_names(base):
        return [base.__name__, *(name for cls in base.__subclasses__() for name in list_class_names(cls))]

    resolve_handler(ACTIONS["help"].target)  # Imports the dialogs.
    stylesheet = (Path(inspect.getfile(StockApp)).parent / StockApp.CSS_PATH).read_text()
    selectors = re.findall(r"(?<![\w$#.-])[A-Z]\w+", re.sub(r"(?s)/\*.*?\*/", "", stylesheet))
    assert selectors
    assert set(selectors) <= set(list_class_names(Widget))


def test_every_module_named_in_a_string_exists():
    sources = [path.read_text("utf-8") for path in get_package_directory("stocktui").rglob("*.py")]
    targets = {name for source in sources for name in re.findall(r'"(stocktui(?:\.\w+)+)"', source)}
    assert targets
    for target in targets - {ENTRY_POINT_GROUP}:
        assert importlib.util.find_spec(target), target
