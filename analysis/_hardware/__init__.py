"""How far a kernel is from the hardware's limits: `roofline`, and the bandwidths of collectives."""
