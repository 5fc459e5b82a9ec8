"""A file for each topic of a report: its words, tables and figures, made from findings."""
