"""Measures turn scores, risks and weights into numbers. One file per measure."""
