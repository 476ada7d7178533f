"""First: from the config to frozen jobs. Nothing is started or written."""
