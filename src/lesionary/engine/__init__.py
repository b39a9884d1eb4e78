"""Runs any recipe: featurise, learn and decide, inside folds of patients."""
