"""How each tenant's mail bounces and draws complaints, and which mail is the cause."""
