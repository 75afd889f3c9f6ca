"""Finding the leaks that a data set already has: copies of one picture, and rows of one lineage."""
