"""The likelihood of a row given its context, learned from simulations."""
