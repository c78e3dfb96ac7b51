"""Small shared tools. They know nothing of models or fits."""
