"""Deconvolve a file in a Fiji with no window.

python headless_pyimagej.py FIJI_FOLDER IMAGE PSF OUTPUT.tif
"""

import sys

import imagej

import rltv_fiji.fiji

fiji, image_path, psf_path, output_path = sys.argv[1:]

ij = imagej.init(fiji, mode="headless")
commands = rltv_fiji.fiji.register(ij)

# The commands, as a macro calls them. ImageJ raises nothing when one fails, so ask.
ij.py.run_macro('#@ String path\nrun("RL-TV Open LSM/TIFF", "path=&path");', {"path": image_path})
commands.check()
image = ij.WindowManager.getCurrentImage()

# The function: an ImagePlus in, an ImagePlus out.
result, details = rltv_fiji.fiji.deconvolve(image, psf_path, full_output=True)
print(f"{result.getTitle()}: {len(details.history)} iterations, last tau {details.history['tau'][-1]:.2g}")

# Unlike ImageJ's saveAsTiff, this replaces no file and raises when it fails.
rltv_fiji.save(details, output_path)
ij.dispose()
