"""Text matching: compiles expected text to patterns (`pattern`, `markdown`), and finds them in a chat (`search`)."""
