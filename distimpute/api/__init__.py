"""What Python users call. Each container becomes two Arrow tables, and comes back as it was."""
