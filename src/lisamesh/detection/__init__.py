"""Finding mergers: a template bank, then the F-statistic over masses, spins and sky."""
