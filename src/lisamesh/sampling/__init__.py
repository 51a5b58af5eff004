"""A population sampler over batched log densities, free of any physics."""
