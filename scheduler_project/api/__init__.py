"""The REST API at /api/v1/ (docs/api.md). A route only translates: every rule is in the facade."""
