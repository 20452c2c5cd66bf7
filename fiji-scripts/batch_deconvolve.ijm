// Deconvolve every image of a folder. Start from this where your own steps follow the deconvolution;
// for deconvolution alone, Plugins > RL-TV > RL-TV Batch does more. A damaged file stops this macro:
// move it away and run the macro again, which keeps the results that are there.
//
// In Fiji, run it with Plugins > Macros > Run. From a terminal, with no display:
//     rltv-fiji macro batch_deconvolve.ijm "INPUT FOLDER|OUTPUT FOLDER|PSF FILE|SETTINGS FILE"
// With one settings file (RL-TV Save Settings), all results can be compared with each other.

if (getArgument() == "")
    paths = newArray(getDirectory("Input folder"), getDirectory("Output folder"),
        File.openDialog("PSF"), File.openDialog("Settings file"));
else
    paths = split(getArgument(), "|");
if (paths.length != 4)
    exit("Give the input folder, the output folder, the PSF and the settings file, separated by |.");
if (!File.isDirectory(paths[0]))
    exit(paths[0] + " is not a folder.");

setBatchMode(true);
names = Array.sort(getFileList(paths[0]));
for (i = 0; i < names.length; i++) {
    if (!matches(toLowerCase(names[i]), "[^.].*\\.(tiff?|lsm|czi|nd2|lif)") || endsWith(names[i], "_deconvolved.tif"))
        continue;
    // &name passes a variable as it is, whatever spaces, brackets or quotes it holds.
    path = paths[0] + File.separator + names[i];
    psf = paths[2];
    settings = paths[3];
    output = paths[1] + File.separator + File.getNameWithoutExtension(names[i]) + "_deconvolved.tif";
    if (File.exists(output)) {
        print(names[i] + ": skipped, since " + output + " exists");
        continue;
    }

    run("RL-TV Open LSM/TIFF", "path=&path");
    recorded = getImageID();
    run("RL-TV Deconvolve", "psf=&psf settings=&settings output=&output");

    // The result is the current image: your own steps go here.
    Stack.getStatistics(voxels, mean, min, max);
    print(names[i] + ": mean " + mean + ", maximum " + max);

    close();
    selectImage(recorded);
    close();
}
