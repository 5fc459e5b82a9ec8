"""Reading files, cohorts, formulas and the example data."""
