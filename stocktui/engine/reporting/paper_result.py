"""The result of reproducing a paper, which is the JSON of `stocktui reproduce`."""

from typing import NotRequired, TypedDict

from stocktui.engine.storage.summary_schema import ClassificationEntry, VerdictEntry


class PaperModelScores(TypedDict):
    """One model's scores. `accuracy` is for two classes and `accuracy_4` for four."""

    rmse: float | None
    mape_pct: float | None
    rmse_ratio: float | None
    accuracy: float | None
    accuracy_4: float | None
    log_loss: float | None
    direction_log_loss: float | None
    # The JSON also has a key `recall_NAME` for each class of these two entries.
    direction: NotRequired[ClassificationEntry]
    classes: NotRequired[ClassificationEntry]


type ScoresByModel = dict[str, PaperModelScores]


class PaperResult(TypedDict):
    paper: str
    title: str
    rows: int
    test_rows: int
    notes: list[str]
    # The leakage options of the paper's protocol.
    shortcuts: list[str]
    # The paper's figures by model and metric. Some are given in words.
    claims: dict[str, dict[str, float | str]]
    as_written: ScoresByModel
    leak_free: NotRequired[ScoresByModel]
    # The ablation: for each leakage option, the scores with only that option disabled.
    without: dict[str, ScoresByModel]
    # The verdicts of the leak-free run by target.
    verdicts: dict[str, VerdictEntry]
    # The directory of each run.
    runs: dict[str, str]
