"""The three methods, and the scalar functions that call them."""
