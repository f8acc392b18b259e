"""Where the core keeps its state: a store of bytes, and the typed tables of each world on top of it."""
