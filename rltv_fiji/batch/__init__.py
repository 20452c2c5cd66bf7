"""Many files: finding them, their shared automatic choice, and the receipts that let a batch resume."""
