"""Runs not yet made: their times, whether they fit, and what a campaign of them costs."""
