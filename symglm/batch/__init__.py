"""The same computation at many points: sweeps, reference tables, snapshots, and the checking of tables."""
