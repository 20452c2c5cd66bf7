"""What a user can ask for: images and settings in; images, tables and plots out."""
