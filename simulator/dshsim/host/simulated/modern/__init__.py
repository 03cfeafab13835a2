"""The API of the newer releases: controllers behind a gateway."""
