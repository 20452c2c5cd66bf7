"""One stack: the loop, stopping, automatic settings and denoising."""
