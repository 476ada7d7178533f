"""Any exhibit as text, CSV, Markdown, LaTeX or HTML, and the style that all figures share."""
