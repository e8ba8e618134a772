"""The settings dialog, which is generated from `SETTING_GROUPS`."""

import re
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, get_args, get_origin

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets.input import Selection

from stocktui.engine.config.parsing import format_setting_value, parse_assignments
from stocktui.engine.config.run_config import INSTANT_SETTINGS, RunConfig
from stocktui.engine.config.setting_groups import MAIN_GROUP, SETTING_FIELDS, SETTING_GROUPS
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_count
from stocktui.engine.models.external import allow_models, is_class_path
from stocktui.engine.models.registry import list_selectable_models
from stocktui.engine.models.validation import validate_models
from stocktui.ui.dialogs.picker import ListDialog, filter_rows
from stocktui.ui.state.error_text import format_app_error
from stocktui.ui.widgets.item_bar import Notice
from stocktui.ui.widgets.table_model import Cell, Column, TableModel, truncate_text

if TYPE_CHECKING:
    from stocktui.ui.app import StockApp

# The leading space distinguishes this key from every setting name.
APPLY_ROW_KEY = " apply"
COLUMNS = (Column("Setting"), Column("Value"), Column("Meaning"))
_MAX_VALUE_LENGTH = 20
# Without a value, these settings are off. Any other setting then has a default that depends on the run.
_OPTIONAL_SETTINGS = ("universe", "pretrained", "benchmark", "groups")
# Matches the whitespace before each `name=`, so that values can contain spaces.
_ASSIGNMENT_SEPARATOR = re.compile(r"\s+(?=[\w.-]+=)")


def get_setting_choices(name: str) -> tuple[object, ...]:
    """Return the allowed values of the boolean or enumerated setting `name`, or () for any other setting."""
    annotation = RunConfig.model_fields[name].annotation
    if annotation is bool:
        return False, True
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def get_next_choice(config: RunConfig, name: str, step: int = 1) -> object:
    """Return the value `step` positions after the current value of the setting `name`, wrapping around."""
    choices = (None, *config.forecast_models[1:]) if name == "trade_model" else get_setting_choices(name)
    value = getattr(config, name)
    current_index = choices.index(value) if value in choices else 0
    return choices[(current_index + step) % len(choices)]


def describe_setting(name: str) -> str:
    """Return the description of the setting `name`, with its allowed values unless it is boolean."""
    choices = ", ".join(
        list_selectable_models() if name == "models" else map(format_setting_value, get_setting_choices(name))
    )
    description = f"{RunConfig.model_fields[name].description}."
    return f"{description} Choose from {choices}." if choices and choices != "false, true" else description


def build_value_cell(config: RunConfig, name: str, is_changed: bool, max_length: int) -> Cell:
    """Return the value of the setting `name` in at most `max_length` characters."""
    value = getattr(config, name)
    text = format_setting_value(value)
    role = "accent" if is_changed else "" if text else "muted"
    text = text or ("default" if value is None and name not in _OPTIONAL_SETTINGS else "none")
    return Cell(text, role, truncate_text(text, max_length))


class SettingsForm(ListDialog[RunConfig]):
    """An editor for `config`, whose result is the changed config.

    The input takes a search query, or one or more `name=value` assignments. The first row, labelled
    `submit_label`, applies the changes. The main settings follow it, and then the other groups, collapsed.
    """

    app: StockApp

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+s", "apply_changes")]

    def __init__(self, title: str, config: RunConfig, submit_label: str) -> None:
        buttons = {"enter": "change", "ctrl+s": submit_label.lower(), "escape": "discard"}
        super().__init__(title, buttons, "Search, or type name=value")
        self.config = self._original_config = config
        self._submit_label = submit_label
        self._error_notice = Notice()
        self._expanded_groups: set[str] = set()

    def compose_body(self) -> Iterable[Widget]:
        return *super().compose_body(), self._error_notice

    def build_rows(self, query: str) -> TableModel | str:
        if query:
            query = query.partition("=")[0].strip().replace("-", "_")
            matches = filter_rows(self._build_model(list(SETTING_FIELDS)), query)
            return matches if matches.rows else "No setting matches."
        keys = [APPLY_ROW_KEY, *SETTING_GROUPS[MAIN_GROUP]]
        group_keys = []
        for group, fields in SETTING_GROUPS.items():
            if group in self._expanded_groups:
                group_keys += [group, *fields]
            elif group != MAIN_GROUP:
                group_keys.append(group)
                # A change is never hidden in a collapsed group.
                keys += [name for name in fields if self._is_changed(name)]
        return self._build_model([*keys, *group_keys])

    def _is_changed(self, name: str) -> bool:
        return bool(getattr(self.config, name) != getattr(self._original_config, name))

    def _build_model(self, keys: list[str]) -> TableModel:
        rows, notes = zip(*map(self._build_row, keys), strict=True)
        return TableModel(COLUMNS, rows, keys, notes)

    def _build_row(self, key: str) -> tuple[list[str | Cell], str]:
        """Return the cells and the note of `key`: `APPLY_ROW_KEY`, a group's title or a setting's name."""
        if key == APPLY_ROW_KEY:
            changes = self.config.get_differences(self._original_config)
            skips_training = bool(changes) and changes.keys() <= INSTANT_SETTINGS
            note = "These changes need no training." if skips_training else ""
            return [Cell(f"▶ {self._submit_label}", "success"), "", ""], note
        if fields := SETTING_GROUPS.get(key):
            title = Cell(f"{'▾' if key in self._expanded_groups else '▸'} {key}", "primary")
            count, names = format_count(len(fields), "setting"), ", ".join(fields)
            return [title, Cell(count, "muted"), Cell(names, "muted")], names
        meaning = SETTING_FIELDS[key].description
        if is_changed := self._is_changed(key):
            meaning = f"was {build_value_cell(self._original_config, key, False, _MAX_VALUE_LENGTH).value}"
        value = build_value_cell(self.config, key, is_changed, _MAX_VALUE_LENGTH)
        return [f"  {key}", value, Cell(meaning, "muted")], describe_setting(key)

    def select_row(self, key: str | None) -> None:
        if "=" in self.search_input.value:
            self._apply_assignments()
        elif key == APPLY_ROW_KEY:
            self.submit_result(self.config)
        elif key in SETTING_GROUPS:
            self._expanded_groups ^= {key}
            self.table.set_content(self.build_rows(""))
            if key in self._expanded_groups:
                self.table.scroll_cursor_to_top()
        elif key == "pretrained" and not self.config.pretraining_conflicts:
            on_chosen = partial(self._set_value, key)
            self.app.call_later(self.app.run_handler, "pretraining:prompt_for_base_run", on_chosen)
        elif key and get_setting_choices(key):
            self._set_value(key, get_next_choice(self.config, key))
        elif key:
            self._edit_setting(key)

    def _set_value(self, name: str, value: object) -> None:
        if self.is_attached and self._update_config({name: value}):
            self.table.set_content(self.build_rows(self.search_input.value.strip()))

    def _edit_setting(self, name: str) -> None:
        """Put `name=value` in the input, with the value selected."""
        assignment = f"{name}={format_setting_value(getattr(self.config, name))}"
        self.search_input.value = assignment
        self.search_input.selection = Selection(len(name) + 1, len(assignment))

    def _apply_assignments(self) -> bool:
        """Apply and clear the assignments in the input. Return False, and keep them, if they are invalid."""
        assignments = _ASSIGNMENT_SEPARATOR.split(self.search_input.value.strip())
        is_valid = self._update_config(dict(parse_assignments(assignments)))
        if is_valid:
            self.search_input.value = ""
            self.refresh_rows()
        return is_valid

    def _update_config(self, changes: dict[str, object]) -> bool:
        """Apply `changes` to `config` and return True, or show the validation error and return False."""
        try:
            config = self.config.with_changes(**changes)
            # A class that the user types here may be imported. One from an opened run may not.
            allow_models(set(config.models) - set(self.config.models))
            # Validating parameters or a user's class imports the models, so the run does that.
            is_built_in = not (config.model_params or any(map(is_class_path, config.models)))
            if is_built_in and config.get_differences(self.config).keys() - INSTANT_SETTINGS:
                validate_models(config)
        except InputError as error:
            self._error_notice.set_paragraphs(Text(format_app_error(error), "error"))
            return False
        self.config = config
        self._error_notice.set_paragraphs()
        return True

    def action_apply_changes(self) -> None:
        if "=" not in self.search_input.value or self._apply_assignments():
            self.submit_result(self.config)
