"""Commands that run a server, and join one."""
