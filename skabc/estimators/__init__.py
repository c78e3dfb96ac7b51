"""scikit-learn estimators: they check input, wire the parts together and store results."""
