"""Run the app or a command, and convert expected errors to a message and an exit status."""

import os
import sys

from stocktui.cli.app_launcher import may_be_command, open_app
from stocktui.cli.output import configure_streams, print_error
from stocktui.engine.core.errors import StocktuiError, format_error


def main() -> None:
    configure_streams()
    # A shell that requests tab completion sets this variable.
    if "_ARGCOMPLETE" in os.environ:
        from stocktui.cli.completion import complete_command_line

        complete_command_line()
    arguments = sys.argv[1:]
    try:
        if all(map(_is_unambiguous_source, arguments)):
            # Building the commands and a config would add 50% to the time before the first frame.
            sys.exit(open_app(tuple(arguments)))
        from stocktui.cli.dispatch import dispatch_command

        dispatch_command(arguments)
    except (StocktuiError, OSError) as error:
        print_error(f"stocktui: {format_error(error)}")
        sys.exit(getattr(error, "exit_status", 1))


def _is_unambiguous_source(argument: str) -> bool:
    """Return whether `argument` cannot be an option or a command."""
    return not may_be_command(argument) and not argument.startswith("-")
