"""The sender: an API that can be called again for ever, and sends each email once."""
