"""The models of the marker and of the event time behind covariate-specific ROC curves."""
