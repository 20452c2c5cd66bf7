"""Reading and writing files: one module for each family of formats."""
