"""Finding Fiji and Java, starting them, and adding the menu."""
