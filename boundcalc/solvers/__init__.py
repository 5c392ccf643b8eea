"""Solvers that prove their answers: the worst case of one loss, and the best model."""
