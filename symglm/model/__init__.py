"""Trusted: what a distribution and a channel mean."""
