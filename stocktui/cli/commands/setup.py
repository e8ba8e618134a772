"""The commands that help to use the others: settings and completion."""

from itertools import groupby
from operator import itemgetter
from typing import Annotated, Literal

from stocktui.cli import options
from stocktui.cli.output import print_json, print_line
from stocktui.cli.result_output import print_paragraph

_DESCRIPTION_INDENT = " " * 6


def show_settings(
    search_terms: Annotated[
        list[str] | None,
        options.declare_argument(
            "WORD", "List only settings with each word in a group, name or description."
        ),
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """List the settings for --set and --config by task, each with its default. The main ones come first."""
    from stocktui.engine.config.setting_groups import list_settings

    terms = [term.casefold().replace("-", "_") for term in search_terms or ()]
    settings = [
        setting
        for setting in list_settings()
        if (text := "{group} {name} {description}".format_map(setting).casefold().replace("-", "_"))
        and all(term in text for term in terms)
    ]
    if as_json:
        print_json({"settings": settings})
        return
    if not settings:
        print_line("No setting matches.")
    for index, (title, group) in enumerate(groupby(settings, itemgetter("group"))):
        print_line(f"\n{title}" if index else title)
        for setting in group:
            choices = f"  ({', '.join(setting['choices'])})" if setting["choices"] else ""
            print_line(f"  {setting['name']}={setting['default']}{choices}")
            print_paragraph(setting["description"], _DESCRIPTION_INDENT)


def print_completion_script(
    shell: Annotated[Literal["bash", "zsh", "fish"], options.declare_argument("bash|zsh|fish", "The shell.")],
) -> None:
    """Print the script that enables tab completion. Add its line to your shell's start-up file:

    \b
      ~/.bashrc                   eval "$(stocktui completion bash)"
      ~/.zshrc, after compinit    eval "$(stocktui completion zsh)"
      ~/.config/fish/config.fish  stocktui completion fish | source
    """
    from argcomplete.shell_integration import shellcode

    print(shellcode(["stocktui"], use_defaults=False, shell=shell))
