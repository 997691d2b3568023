"""Builds machine code. Nothing outside this package imports Numba."""
