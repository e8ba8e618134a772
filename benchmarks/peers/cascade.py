"""Fit and score a cascade forest with default parameters. This script must also run on Python 3.9.

Usage: python cascade.py stocktui|deep-forest JOB_COUNT SPLIT.npz ...
It prints JSON with the mean classification error and the mean seconds per split.
"""

import json
import sys
import time

import numpy as np

library, job_count, *split_paths = sys.argv[1:]
if library == "deep-forest":
    from deepforest import CascadeForestClassifier

    parameters = {"verbose": 0}
else:
    from stocktui.engine.models.estimators.cascade import CascadeForestClassifier

    parameters = {}

accuracies, total_seconds = [], 0.0
for seed, path in enumerate(split_paths):
    X_train, X_test, y_train, y_test = np.load(path).values()
    start_time = time.perf_counter()
    classifier = CascadeForestClassifier(n_jobs=int(job_count), random_state=seed, **parameters)
    classifier.fit(X_train, y_train)
    accuracies.append(np.mean(classifier.predict(X_test) == y_test))
    total_seconds += time.perf_counter() - start_time
print(json.dumps({"error": 1 - float(np.mean(accuracies)), "seconds": total_seconds / len(split_paths)}))
