"""The checker of `solve`, `thresholds` and `information`. `symglm.solving` proposes each step, and this verifies it."""
