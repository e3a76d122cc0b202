"""Proposes the roots and pieces of a formula, and refuses one that is not real. No proof relies on it."""
