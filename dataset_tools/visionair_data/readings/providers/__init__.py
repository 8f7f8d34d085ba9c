"""Where readings come from: a description of each provider, and the code that applies one."""
