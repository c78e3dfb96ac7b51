"""`MDEstimator`: local models of the distance, their minimum, and its covariance."""
