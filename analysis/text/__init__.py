"""This package puts the numbers into sentences."""
