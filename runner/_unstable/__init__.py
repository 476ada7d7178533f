"""Patches and private names of other libraries. A test names each one that an upgrade breaks."""
