"""What is corrected in the recorded pixels before they are restored."""
