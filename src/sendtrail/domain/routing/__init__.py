"""What decides where an event goes, and the record of where it went."""
