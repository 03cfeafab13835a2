"""The API of the older releases, served in process as `ctx.apiProxy` and over HTTP and WebSocket."""
