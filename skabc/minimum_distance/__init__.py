"""The steps that `MDEstimator` and `CalibratedABC` are made of."""
