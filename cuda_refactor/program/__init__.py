"""Files linked into programs: definitions, uses, launches and what is closed."""
