"""The catalogue, posterior files, summaries and plots."""
