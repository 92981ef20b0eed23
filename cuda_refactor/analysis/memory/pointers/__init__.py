"""Where pointers go: a field-sensitive points-to analysis with a summary for each function."""
