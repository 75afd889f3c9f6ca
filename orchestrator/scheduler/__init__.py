"""Running jobs on Ray Tune. Nothing else in augsweep imports Ray."""
