"""Quadrature, node placement, SVD and radial basis functions, free of any physics."""
