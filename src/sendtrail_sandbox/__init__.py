"""A local stand-in for Resend: sample events, signed and delivered as Resend would."""
