"""The mathematics of each estimator, as plain functions of a problem's simulations."""
