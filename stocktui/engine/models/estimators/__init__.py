"""scikit-learn estimators that do not depend on folds or settings."""
