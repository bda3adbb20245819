"""Layers of units and the couplings between them."""
