"""Samplers for the blocks of a compiled model."""
