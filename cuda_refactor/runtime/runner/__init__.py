"""Builds, runs and judges the jobs of a bundle. It needs only the standard library of Python 3.6 or later."""
