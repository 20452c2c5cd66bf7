"""ImageJ's images and ImageJ2's Datasets, to and from volumes."""
