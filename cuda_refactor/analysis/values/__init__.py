"""Symbolic values, through memory, calls and launches."""
