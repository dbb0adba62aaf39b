"""The HTTP API. Each endpoint parses a request, calls one operation, and answers with JSON."""
