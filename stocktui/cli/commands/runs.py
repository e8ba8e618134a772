"""The commands that list and manage stored runs and experiments."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from stocktui.cli import options
from stocktui.cli.output import print_error, print_json, print_line, print_table
from stocktui.cli.result_output import print_text_table
from stocktui.engine.core.errors import InputError

if TYPE_CHECKING:
    from stocktui.engine.workflows.run_listing import RunEntry


def manage_runs(
    search_terms: Annotated[
        list[str] | None,
        options.declare_argument(
            "WORD", "List only runs with each word in an id, name, symbol, setting or status."
        ),
    ] = None,
    run_and_name: Annotated[
        tuple[str, str] | None, options.declare_option("--name RUN NAME", "Give a run a name.")
    ] = None,
    runs_to_delete: Annotated[
        list[str] | None, options.declare_option("--delete RUN", "Delete a run. Repeatable.")
    ] = None,
    run_for_toml: Annotated[
        str | None, options.declare_option("--toml RUN", "Print a run's config file.")
    ] = None,
    run_for_command: Annotated[
        str | None, options.declare_option("--command RUN", "Print the command that repeats a run.")
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """List, name and delete runs, or print a run's config."""
    from stocktui.engine.storage.pretrained import format_command_line
    from stocktui.engine.storage.run_index import find_run, rename_run

    if sum(map(bool, (search_terms, run_and_name, runs_to_delete, run_for_toml, run_for_command))) > 1:
        raise InputError("Give one of: words to filter by, --name, --delete, --toml or --command.")
    document: dict[str, object]
    if run_and_name:
        run_reference, name = run_and_name
        run = find_run(run_reference)
        rename_run(run, name)
        document, text = {"id": run.id, "name": name}, f"Run {run.id} is now {name or 'unnamed'}."
    elif runs_to_delete:
        # Resolve all references first, so that an invalid one deletes nothing and `last` means one run.
        runs_by_id = {run.id: run for run in map(find_run, runs_to_delete)}
        for run in runs_by_id.values():
            run.delete()
        document, text = {"deleted": list(runs_by_id)}, f"Deleted {', '.join(runs_by_id)}."
    elif run_for_toml:
        text = find_run(run_for_toml).config.to_toml().rstrip()
        document = {"toml": text}
    elif run_for_command:
        text = format_command_line(find_run(run_for_command).config)
        document = {"command": text}
    else:
        _print_runs(search_terms or [], as_json)
        return
    if as_json:
        print_json(document)
    else:
        print_line(text)


def _print_runs(search_terms: list[str], as_json: bool) -> None:
    from stocktui.engine.workflows.run_listing import list_run_entries

    entries = list_run_entries(search_terms)
    if as_json:
        print_json({"runs": [entry.to_json() for entry in entries]})
    elif entries:
        from stocktui.engine.reporting.summary_tables import TextTable

        headers = ["Run", "Symbols", "Outcome", "Settings"]
        rows = [
            [
                f"{entry.id}  {entry.name}".strip(),
                _format_symbols(entry),
                _format_outcome(entry),
                entry.settings,
            ]
            for entry in entries
        ]
        print_text_table(TextTable("Runs, newest first", headers, rows, text_column_count=len(headers)))
    elif search_terms:
        print_line("No run matches.")
    else:
        print_line("There are no runs yet. Try `stocktui run demo --preset quick`.")


def _format_symbols(entry: RunEntry) -> str:
    symbols = entry.symbols
    if entry.config and entry.config.universe:
        return f"{Path(entry.config.universe).name} ({len(symbols):,})"
    return f"{symbols[0]} +{len(symbols) - 1:,}" if len(symbols) > 1 else "".join(symbols)


def _format_outcome(entry: RunEntry) -> str:
    if entry.leakage_options:
        return f"{entry.status}, leakage options"
    return entry.outcome or entry.status


def manage_experiments(
    deleted_id: Annotated[
        str | None, options.declare_option("--delete EXPERIMENT", "Delete an experiment, but not its runs.")
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """List the searches, sweeps and reproductions, which attach, cancel and resume also accept."""
    from stocktui.engine.reporting import experiment_listing
    from stocktui.engine.storage.experiment_directory import list_experiments, require_experiment

    if deleted_id is not None:
        experiment = require_experiment(deleted_id)
        experiment.delete()
        print_error(f"Deleted {experiment.id}.")
    entries = list(map(experiment_listing.build_experiment_entry, list_experiments()))
    if as_json:
        print_json({"experiments": entries})
    elif entries:
        headers = [key.capitalize() for key in experiment_listing.LISTED_KEYS]
        print_table(headers, map(experiment_listing.format_experiment_row, entries), len(headers))
    else:
        print_line("There are no experiments. `stocktui tune`, `sweep` and `reproduce` start one.")


def manage_base_runs(
    run_reference: Annotated[
        str | None, options.declare_argument("RUN", "Make this universe run the default of --pretrained.")
    ] = None,
    clear: Annotated[bool, options.declare_option("--clear", "Remove the default.")] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """List the universe runs whose networks can start a single stock's, or choose the default among them.

    The default applies to every later run on single stocks, unless it has --config or `--pretrained none`.
    """
    from stocktui.engine.storage.pretrained import list_base_runs, set_default_base

    if run_reference and clear:
        raise InputError("Give RUN or --clear, but not both.")
    if run_reference or clear:
        set_default_base(run_reference)
    entries = list_base_runs()
    if as_json:
        print_json({"runs": entries})
    elif entries:
        headers = ["Run", "Universe", "Symbols", "A test may start after", "Default"]
        rows = [
            [
                f"{entry['id']}  {entry['name']}".strip(),
                entry["universe"],
                f"{entry['symbols']:,}",
                entry["first_cutoff"],
                "yes" if entry["is_default"] else "",
            ]
            for entry in entries
        ]
        print_table(headers, rows, text_column_count=2)
    else:
        print_line("No run has pretrained networks. A universe run saves them: `stocktui run demo:universe`.")
