"""What runs in the web process: the pages, the API and the login. It reaches all else through the backend."""
