"""Train stock forecasters, and learn truthfully whether they beat the baseline."""

# This module runs before the command's SIGINT handler is installed, so it imports nothing.
# Module, relative to this package -> its public names. `__init__.pyi` has the same names for type checkers.
_EXPORTS = {
    "api.context": "open_run",
    "api.data": "fetch inspect load save_watchlist",
    "api.factors": "factor",
    "api.forecasting": "predict scenario",
    "api.runs": "attach backtest cancel compare delete_experiment export list_experiments list_runs "
    "rename_run",
    "api.scores": "import_scores",
    "api.trading": "evening orders risk",
    "api.training": "allow_models audit reproduce resume run",
    "api.tuning": "resume_experiment sweep tune",
    "engine.config.setting_groups": "list_settings",
    "engine.core.errors": "Cancelled InputError LateDataError StocktuiError",
    "engine.data.bars": "Bars",
    "engine.data.vendors.tushare_token": "delete_token save_token",
    "engine.data.watchlists": "delete_watchlist list_watchlists",
    "engine.reporting.backtest_result": "BacktestResult",
    "engine.reporting.comparison_result": "Comparison",
    "engine.reporting.factor_result": "FactorAnalysis",
    "engine.reporting.order_result": "OrdersResult",
    "engine.reporting.paper_result": "PaperResult",
    "engine.reporting.risk_result": "RiskResult",
    "engine.reporting.tuning_result": "TuningResult",
    "engine.storage.pretrained": "list_base_runs set_default_base",
    "engine.storage.summary_schema": "RunSummary",
    "engine.workflows.audit": "AuditResult",
    "engine.workflows.daily_update": "DailyUpdateResult",
    "engine.workflows.fetch": "FetchResult",
    "engine.workflows.inspection": "InspectionResult",
    "engine.workflows.run": "Run",
    "engine.workflows.run_listing": "RunEntry",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    # Imported on first use, so that the commands start quickly.
    if name in _MODULES:
        from importlib import import_module

        return getattr(import_module(f"stocktui.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'stocktui' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
