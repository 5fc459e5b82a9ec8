"""Cohorts, formulas and the example data."""
