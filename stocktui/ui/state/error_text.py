"""The engine's error messages, with their advice on command-line options rewritten for the app."""

import re

from stocktui.engine.core.errors import format_error

# The options that are not settings, and what the app has in their place.
_OPTION_TEXTS = {"date": "the signal date", "holdings": "the holdings", "cash": "the cash"}
# The options of a search, whose prompt takes their values.
_SEARCH_OPTION_TEXTS = {"--over ": "", "--objective ": "objective="}
_SETTINGS_BY_OPTION = {"expression": "expressions", "library": "libraries"}
# A whole command is still valid advice, so the first alternative skips it.
_OPTION_PATTERN = re.compile(
    r"""`[^`]*`|\b(?:stocktui|uv)\ [a-z].*
    |(?<!\S)--(?:set\ (?:(?P<quote>["'])(?P<quoted>.*?)(?P=quote)|(?P<assignment>\S*[^\s.,;)]))
    |(?P<option>[a-z]+(?:-[a-z]+)*)(?:\ (?P<value>\d{4}-\d\d-\d\d))?(?=[\s,;)]|\.(?!\w)|$))""",
    re.VERBOSE,
)


def format_app_error(error: Exception) -> str:
    return replace_options(format_error(error))


def replace_options(message: str) -> str:
    """Return `message` with each option as the settings dialog takes it: `--end DATE` as `end=DATE`."""

    def format_option(match: re.Match[str]) -> str:
        if assignment := match["quoted"] or match["assignment"]:
            return f"the setting `{assignment}`"
        if not (option := match["option"]):
            return match[0]
        if option in _OPTION_TEXTS:
            return " ".join(filter(None, [_OPTION_TEXTS[option], match["value"]]))
        name = _SETTINGS_BY_OPTION.get(option, option.replace("-", "_"))
        return f"the setting `{name}={match['value']}`" if match["value"] else f"the setting `{name}`"

    for option, text in _SEARCH_OPTION_TEXTS.items():
        message = message.replace(option, text)
    return _OPTION_PATTERN.sub(format_option, message)
