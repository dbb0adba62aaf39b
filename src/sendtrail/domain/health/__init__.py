"""The one judgement of whether an installation is well."""
