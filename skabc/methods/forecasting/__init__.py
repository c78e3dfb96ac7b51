"""Predictions of rows given what precedes them, from a learned likelihood."""
