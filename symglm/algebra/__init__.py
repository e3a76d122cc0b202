"""Formulas as SymPy expressions. No proof relies on them."""
