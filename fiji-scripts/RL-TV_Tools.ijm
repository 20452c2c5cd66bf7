// Toolbar buttons for the RL-TV commands. Copy this file into Fiji's macros/toolsets folder,
// then choose "RL-TV Tools" in the toolbar's >> menu.
// doCommand acts as a click on the menu would, so the command shows its dialog.

macro "RL-TV Open Action Tool - C037T3e16O" {
    doCommand("RL-TV Open LSM/TIFF");
}

macro "RL-TV Deconvolve Action Tool - C037T3e16D" {
    doCommand("RL-TV Deconvolve");
}

macro "RL-TV Use Iterate Action Tool - C037T5e16I" {
    doCommand("RL-TV Use Iterate");
}
