"""From tables to figures. Nothing here computes a result."""
