"""Finding mergers: tracks, template banks and Markov chains, then subtraction and significance."""
