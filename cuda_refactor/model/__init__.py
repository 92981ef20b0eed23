"""The typed, immutable picture of the code that everything else works on."""
