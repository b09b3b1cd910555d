"""Whole jobs, as the command line runs them: `commands` has one function for each.

Importing this package or its `options` loads nothing heavy.
"""
