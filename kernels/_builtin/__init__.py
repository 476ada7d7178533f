"""The built-in kernels. `kernels._catalogue` has the rule and the kind of each."""
