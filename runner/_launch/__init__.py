"""Where jobs run: here, in a queue, or in an allocation. No JAX backend starts here."""
