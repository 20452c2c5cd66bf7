"""Choosing the settings that the user left out, from the image itself."""
