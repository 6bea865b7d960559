"""Every rule for changing a thread. Each function is a plan, or a part of one: see `write.py`.

A plan is pure. It reads `write.thread` and `write.now`, adds records, and returns a value or
raises. It never waits, and knows nothing of this instance.
"""
