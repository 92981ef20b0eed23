"""Analyses that all rules share."""
