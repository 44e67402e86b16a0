"""Compute Engine, simulated."""
