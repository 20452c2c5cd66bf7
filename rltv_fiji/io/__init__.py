"""Read and write files. `read`, `write` and `atomic` are public, and `formats/table.py` lists the formats."""
