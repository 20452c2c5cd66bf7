"""One module for each family of file formats, and the table that lists them."""
