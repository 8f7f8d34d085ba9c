"""Where readings come from: a description of each source, and the code that applies one."""
