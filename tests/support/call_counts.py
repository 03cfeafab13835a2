"""Counting of method calls, for tests that check the amount of work without timing it."""


def record_calls(monkeypatch, owner_class, method_name):
    """Return a list that receives the arguments of each call of the method `method_name` of `owner_class`."""
    calls, method = [], getattr(owner_class, method_name)
    monkeypatch.setattr(owner_class, method_name, lambda *args: calls.append(args) or method(*args))
    return calls
