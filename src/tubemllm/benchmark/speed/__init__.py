"""Timing every feature through the command line, Python and HTTP."""
