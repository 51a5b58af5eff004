"""The three-stage search as it was published, for bright inspirals that end in the data."""
