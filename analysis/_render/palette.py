"""The series' colours, as far as they can be known without loading matplotlib."""

# Places in seaborn's palette for the colour-blind. Its grey is left for guides, and its yellow is
# too pale on white.
PALETTE = (0, 1, 2, 3, 4, 5, 9, 6)
