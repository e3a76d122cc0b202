"""The same computation at many points: sweeps, and the checking of tables."""
