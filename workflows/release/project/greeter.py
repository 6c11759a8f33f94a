def greet(name: str) -> str:
    """
    >>> greet("Ada")
    'Hello, Ada'
    """
    return f"Hello, {name}"
