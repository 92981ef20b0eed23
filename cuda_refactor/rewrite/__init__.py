"""Composes the fixes of all rules into new file contents."""
