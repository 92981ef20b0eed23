"""The command line: a thin adapter over the engine."""
