"""Many simulated sources, each analysed on its own, and whether their intervals are right."""
