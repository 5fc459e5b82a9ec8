"""Plots, tables and the HTML page, drawn from DataFrames and plain values."""
