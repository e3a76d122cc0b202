"""The three integrals of a channel's plane (docs/guarantees.md, "The plane")."""
