"""Agent apps: registering the server in their files, starting one, and checking on them."""
