"""Questions put to a fit: summaries, checks, comparisons, predictions and structure."""
