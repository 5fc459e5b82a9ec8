"""Resampling, validation and intervals: makes weights and summarises numbers."""
