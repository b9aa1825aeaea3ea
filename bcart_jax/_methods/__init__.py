"""The classic searches and ensembles, on the same trees as the Bayesian estimators."""
