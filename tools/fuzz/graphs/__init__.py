"""Random `linalg` graphs, and their values as NumPy computes them."""
