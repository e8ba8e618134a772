"""The run object of the Python API."""

from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.summary_schema import RunSummary
from stocktui.engine.workflows.reevaluation import read_summary


class Run(RunDirectory):
    """A run directory with its summary. The summary needs the verdict rules, which storage cannot import."""

    def summary(self) -> RunSummary:
        """Return the scores and verdicts under the current rules, with the trial count at the run's end."""
        return read_summary(self)
