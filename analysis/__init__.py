"""Metrics and summaries, computed from tables."""
