"""What `runner` and `analysis` share: the row's schema, identity, and the sweep directory.

Every worker imports this package, so importing it needs only the standard library.
"""
