"""The rules. Each folder holds one, with the page that `explain` prints."""
