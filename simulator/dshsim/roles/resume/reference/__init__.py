"""The reference plugin that resumes a failed or interrupted turn."""
