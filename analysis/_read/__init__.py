"""From files of any supported layout to one table of rows."""
