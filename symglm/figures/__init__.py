"""Matplotlib figures of sweeps, potentials and simulations."""
