"""Trusted: every bound behind a certified value, and the only way to make one."""
