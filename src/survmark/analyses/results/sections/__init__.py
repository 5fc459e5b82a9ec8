"""The sections of a report that describe the subjects, the models and the methods."""
