"""A conversation as it changes: its changes, a step as it arrives, and its replay to a client."""
