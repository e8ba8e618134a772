"""Train one LSTM in darts or neuralforecast to predict the next return from a 10-day window.

Usage: python torch_lstm.py darts|neuralforecast TABLE.csv TEST_DAY_COUNT
The column `y` holds the returns, and the other columns are covariates. The script prints JSON with the
RMSE relative to the random walk's, and the seconds excluding imports.
"""

import json
import logging
import sys
import time

import numpy as np
import pandas as pd

logging.disable(logging.WARNING)
library, path, test_day_count = sys.argv[1], sys.argv[2], int(sys.argv[3])
table = pd.read_csv(path)
split_index = len(table) - test_day_count
scaled = ((table - table[:split_index].mean()) / table[:split_index].std()).astype("float32")
covariates = [name for name in table if name != "y"]
trainer_options = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}

if library == "darts":
    from darts import TimeSeries
    from darts.models import BlockRNNModel

    start_time = time.perf_counter()
    series = TimeSeries.from_series(scaled["y"])
    past_covariates = TimeSeries.from_dataframe(scaled[covariates])
    model = BlockRNNModel(
        10, 1, model="LSTM", hidden_dim=64, n_epochs=20, random_state=0, pl_trainer_kwargs=trainer_options
    )
    model.fit(series[:split_index], past_covariates=past_covariates)
    forecast = (
        model.historical_forecasts(series, past_covariates=past_covariates, start=split_index, retrain=False)
        .values()
        .ravel()
    )
else:
    from neuralforecast import NeuralForecast
    from neuralforecast.models import LSTM

    start_time = time.perf_counter()
    model = LSTM(h=1, input_size=10, hist_exog_list=covariates, **trainer_options)
    frame = scaled.assign(unique_id=0, ds=scaled.index)
    forecast = (
        NeuralForecast([model], freq=1).cross_validation(frame, n_windows=test_day_count)["LSTM"].to_numpy()
    )

actual_returns = table["y"][split_index:].to_numpy()
forecast = forecast * table["y"][:split_index].std() + table["y"][:split_index].mean()
rmse_ratio = np.sqrt(np.mean((forecast - actual_returns) ** 2) / np.mean(actual_returns**2))
print(json.dumps({"error": float(rmse_ratio), "seconds": time.perf_counter() - start_time}))
