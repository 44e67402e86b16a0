"""Timings of the installed command beside its peers. Not tests: nothing here asserts a time."""
