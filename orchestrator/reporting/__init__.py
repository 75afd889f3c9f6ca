"""This package hands a study's finished trials to the analysis, and stores what comes back."""
