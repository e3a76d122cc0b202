"""Reduces each kind of channel to plain means and to integrals over the plane."""
