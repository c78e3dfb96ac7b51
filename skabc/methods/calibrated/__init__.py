"""`CalibratedABC`: a learned statistic, and the reweighting that removes the tolerance."""
