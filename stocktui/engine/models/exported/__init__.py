"""Fitted networks and trees as ONNX graphs, which forecast without TensorFlow and scikit-learn."""

import os

# Without this variable, importing ONNX Runtime stores a device ID and sends usage events to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
