"""Runs the pipeline and the recheck."""
