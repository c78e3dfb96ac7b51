"""Synthetic likelihoods: densities of the observed summaries, estimated from simulated ones."""
