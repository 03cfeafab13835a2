"""The services that the web profile adds to DSH: the HTTP server, workspaces and model selection."""
