"""Text tables, plots, the verdict and the HTML page."""
