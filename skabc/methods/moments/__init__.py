"""The simulated method of moments: the θ at which E[statistic | θ] is closest to the data's."""
