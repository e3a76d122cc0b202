"""Trusted: text to tape, the evaluators of a tape, and the checker of pieces."""
