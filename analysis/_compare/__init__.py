"""Whether a change helped, and which of several settings is best."""
