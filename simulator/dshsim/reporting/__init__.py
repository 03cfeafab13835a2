"""Output formats: terminal, JUnit XML, GitHub job summary, Markdown and HTML."""
