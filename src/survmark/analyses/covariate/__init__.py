"""Covariate-specific ROC analysis: for whom and when a marker works."""
