"""This package turns a study's settings and images into planned trials."""
