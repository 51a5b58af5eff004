"""Priors, sampling coordinates, and the loop that builds, samples and checks."""
