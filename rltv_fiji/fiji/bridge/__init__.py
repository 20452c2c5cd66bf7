"""Java in this process or through a pipe, and the Java classes that call Python."""
