"""Immutable, printable descriptions of what is known. Nothing here imports PyMC."""
