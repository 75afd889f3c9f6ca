"""This package computes the numbers."""
