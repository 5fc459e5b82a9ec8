"""Multiple imputation of missing predictors, redone for every resample and fold."""
