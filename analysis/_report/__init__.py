"""All that some rows show, together: in the terminal, as figures, and on one page."""
