"""This package defines the settings of study.toml, and reads and writes that file."""
