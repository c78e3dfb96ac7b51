"""Finding outliers: normal scores under the fitted model, and a scan statistic on them."""
