"""The kinds of change that runs can prove in a diff that no rule has proven. Any other kind is `inconclusive`."""
