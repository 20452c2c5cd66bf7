"""Many stacks: channels, time points, tiles, files and workers."""
