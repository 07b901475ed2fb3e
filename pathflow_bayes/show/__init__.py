"""Plots, drawings and the report."""
