"""The router: each event once, on its tenant's topic."""
