"""Point spread functions: modelled, distilled from beads, measured, and made fit for an image."""
