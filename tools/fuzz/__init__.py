"""Random valid tile programs, on which the emulated PTX must equal the interpreter."""
