"""Builds and runs programs before and after a patch."""
