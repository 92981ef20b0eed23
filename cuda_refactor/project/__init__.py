"""Source files as bytes, their tokens, flags and settings."""
