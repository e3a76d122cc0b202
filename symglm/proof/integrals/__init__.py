"""Certified means of a formula (docs/guarantees.md, lemmas 1 to 3)."""
