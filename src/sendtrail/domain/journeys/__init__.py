"""Journeys and their templates."""
