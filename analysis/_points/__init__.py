"""From the DataFrame of `load` to typed points and curves, which every question starts from."""
