"""This package deals images out into folds and parts, and proves what the parts share."""
