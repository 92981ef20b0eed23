"""Analysis of text that keeps changing, for editors. Nothing here knows a protocol."""
