"""Implement the first paper with RFECV on a default random forest, Keras and keras-tcn.

Usage: python keras_lstm_tcn.py FEATURES.csv SEED
It prints JSON with the RMSE of the close on the test rows, and the selected features.
"""

import json
import sys

import keras
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import RFECV
from sklearn.preprocessing import MinMaxScaler
from tcn import TCN

WINDOW, TRAIN_ROW_COUNT = 10, 294

table, seed = pd.read_csv(sys.argv[1]), int(sys.argv[2])
close = table.pop("close").to_numpy()
inputs = MinMaxScaler().fit_transform(table)
target = (close - close.min()) / np.ptp(close)
forest = RandomForestRegressor(random_state=seed)
selector = RFECV(forest, scoring="neg_mean_squared_error", n_jobs=-1).fit(inputs[:-1], target[1:])
inputs = selector.transform(inputs)
windows = np.stack([inputs[day - WINDOW : day] for day in range(WINDOW, len(inputs))])
split_index = TRAIN_ROW_COUNT - WINDOW

keras.utils.set_random_seed(seed)
model = keras.Sequential(
    [
        keras.Input(windows.shape[1:]),
        keras.layers.LSTM(64, return_sequences=True),
        TCN(64, 5, dropout_rate=0.2, return_sequences=True),
        keras.layers.Flatten(),
        keras.layers.Dense(1),
    ]
)
model.compile("adam", "mse")
model.fit(windows[:split_index], target[WINDOW:TRAIN_ROW_COUNT], batch_size=32, epochs=100, verbose=0)
forecast = close.min() + np.ptp(close) * model.predict(windows[split_index:], verbose=0).ravel()
rmse = float(np.sqrt(np.mean((forecast - close[TRAIN_ROW_COUNT:]) ** 2)))
print(json.dumps({"error": rmse, "features": table.columns[selector.support_].tolist()}))
