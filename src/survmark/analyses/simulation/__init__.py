"""Simulated studies: how estimates behave, how many subjects are needed, and the paper's design."""
