"""What a rule returns, and helpers for writing it."""
