"""Macro options, the Recorder, and macros that run with no display."""
