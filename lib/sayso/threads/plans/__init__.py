"""Every rule for changing a thread. Each function is a plan, or a part of one: see `write.py`.

A plan has no effects. It reads `write.thread` and `write.now`, adds records, and returns a value or
raises. It never waits, and may be run again on a newer state.
"""
