"""This package holds all that a terminal shows."""
