"""This package chooses the images and computes the features that `screen` judges transforms by."""
