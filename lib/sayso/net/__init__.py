"""Outgoing HTTP connections, shared by the providers and the webhook."""
