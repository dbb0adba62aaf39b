"""The Avro schema and the SQL migrations, as package data."""
