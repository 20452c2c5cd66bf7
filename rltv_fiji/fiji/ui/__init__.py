"""Dialogs, the preview, progress and result windows."""
