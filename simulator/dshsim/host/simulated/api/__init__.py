"""Code shared by the legacy API and the modern controllers."""
