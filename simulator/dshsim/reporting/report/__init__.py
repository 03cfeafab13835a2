"""The Markdown and HTML acceptance reports of `dshsim report`."""
