"""This package reads users' tables, folders and image files."""
