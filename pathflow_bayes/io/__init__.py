"""Files in, descriptions and DataFrames out, and back again."""
