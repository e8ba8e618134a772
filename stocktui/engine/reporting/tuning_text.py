"""A search's trials and result as sentences and tables."""

from collections.abc import Mapping

from stocktui.engine.config.model_params import SETTING_NAME as MODEL_PARAMS
from stocktui.engine.config.parsing import format_setting_value
from stocktui.engine.core.text import format_count
from stocktui.engine.reporting.summary_tables import TextTable
from stocktui.engine.storage.search_log import Objective, SearchLog, TrialRecord, find_best_trial

# The description of each objective's gain over the defaults, and its format.
_GAINS: dict[Objective, tuple[str, str]] = {
    "classes": ("log loss saved", "+.2%"),
    "volatility": ("QLIKE gain", "+.4f"),
    "close": ("squared error saved", "+.2%"),
    "direction": ("hit rate gained", "+.2%"),
    "ranking": ("RankIC gained", "+.4f"),
    "trading": ("Sharpe ratio gained", "+.2f"),
}
FIRST_FOLD_LABEL = "On fold 1"


def get_gain_label(objective: Objective) -> str:
    label = _GAINS[objective][0]
    return label[0].upper() + label[1:]


def get_gain_format(objective: Objective) -> str:
    return _GAINS[objective][1]


def shorten_setting_name(name: str) -> str:
    return name.removeprefix(f"{MODEL_PARAMS}.")


def format_settings(settings: Mapping[str, object]) -> str:
    texts = (
        f"{shorten_setting_name(name)}={format_setting_value(value)}" for name, value in settings.items()
    )
    return " ".join(texts) or "the defaults"


def format_trial_changes(trial: TrialRecord, log: SearchLog) -> str:
    """Return the settings in which `trial` differs from its parent, and the parent unless that is trial 0."""
    if not trial["parent"]:
        return format_settings(trial["settings"])
    inherited = log["trials"][trial["parent"]]["settings"]
    changes = {name: value for name, value in trial["settings"].items() if inherited.get(name) != value}
    return f"trial {trial['parent']} with {format_settings(changes)}"


def describe_trial(trial: TrialRecord, log: SearchLog) -> str:
    opening = f"Trial {trial['number']} ({format_trial_changes(trial, log)}): {trial['state']}"
    if trial["state"] == "failed":
        return f"{opening}. {trial['message']}"
    label, format_spec = _GAINS[log["objective"]]
    period = " on fold 1" if trial["state"] == "pruned" else ""
    return f"{opening}, {label} {trial['gain']:{format_spec}}{period}" if trial["number"] else opening


def get_comparable_gains(trial: TrialRecord, objective: Objective) -> tuple[float | None, float | None]:
    """Return the gain on all folds, which only a complete trial has, and on the first fold."""
    # A backtest covers all folds in one step.
    first_gain = None if objective == "trading" else next(iter(trial["step_gains"]), None)
    return trial["gain"] if trial["state"] == "complete" else None, first_gain


def describe_search_period(log: SearchLog) -> str:
    fold_starts, last_date = log["validation"]["fold_starts"], log["validation"]["last_date"]
    text = (
        f"Trials are scored by walk-forward from {fold_starts[0]} to {last_date}. "
        f"The test starts on {log['test_start']}."
    )
    if log["validation"].get("is_screened"):
        text += " The first fold trains networks briefly, and only selects the trials that continue."
    return text


def describe_best_trial(log: SearchLog) -> str:
    best_trial = find_best_trial(log["trials"])
    count = format_count(sum(trial["state"] != "running" for trial in log["trials"]), "trial")
    if best_trial is None:
        return "No trial has finished yet."
    if not best_trial["number"]:
        return f"The defaults are the best of {count}."
    label, format_spec = _GAINS[log["objective"]]
    return (
        f"Trial {best_trial['number']} is the best of {count}: {label} {best_trial['gain']:{format_spec}} "
        "against the defaults on the validation days, which the selection biases upward."
    )


def describe_overfitting(probability: float | None, trial_count: int, day_count: int) -> str:
    if probability is None:
        return "The probability of backtest overfitting needs two trials whose scores differ, on more days."
    return (
        f"Probability of backtest overfitting: {probability:.0%}, from {trial_count} trials on "
        f"{day_count:,} days. It is how often the best trial on half of the days is below the median on the "
        "other half; selecting at random gives 50%."
    )


def build_trials_table(log: SearchLog) -> TextTable:
    """Return the complete trials, best first, followed by the others."""
    format_spec = get_gain_format(log["objective"])
    trials = sorted(log["trials"], key=lambda trial: (trial["state"] != "complete", -(trial["gain"] or 0)))
    rows = [
        [
            str(trial["number"]),
            trial["state"],
            *(
                "" if gain is None else format(gain, format_spec)
                for gain in get_comparable_gains(trial, log["objective"])
            ),
            format_trial_changes(trial, log),
        ]
        for trial in trials
    ]
    headers = ["Trial", "State", get_gain_label(log["objective"]), FIRST_FOLD_LABEL, "Settings"]
    return TextTable("Trials, against the defaults on the validation days", headers, rows, len(headers))


def build_importance_table(log: SearchLog) -> TextTable:
    rows = [[shorten_setting_name(name), f"{share:.0%}"] for name, share in log["importances"].items()]
    return TextTable("Which settings matter", ["Setting", "Share of the effect"], rows)
