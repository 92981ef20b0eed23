"""Files that leave the package."""
