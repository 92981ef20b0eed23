"""Results as text, JSON, SARIF, annotations, a page and a patch series."""
