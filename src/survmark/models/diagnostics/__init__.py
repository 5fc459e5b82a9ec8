"""Checks of a Cox model's form."""
