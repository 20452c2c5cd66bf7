"""The model of the detector's noise, and wavelet denoising."""
