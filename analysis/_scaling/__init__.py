"""How a program scales, and why it stops: `table`, and the figures of scaling."""
