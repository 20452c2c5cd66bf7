"""What files say about their pixels: axes, units, optics, and the record in our own results."""
