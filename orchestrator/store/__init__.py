"""This package knows what a study's folder holds, and upgrades folders of earlier formats."""
