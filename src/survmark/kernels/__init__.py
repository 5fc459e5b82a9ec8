"""Compiled loops: arrays in, arrays out, no pandas and no messages."""
