"""Generalised latent variable models: score trees, their bounds, and how they are learned."""
