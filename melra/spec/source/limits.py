"""How large a document may be."""

MAX_DOCUMENT_BYTES = 128 * 1024 * 1024
MAX_DEPTH = 64
# What all of a document's aliases may stand for: enough for 100,000 nodes to share a request.
MAX_ALIASED_VALUES = 5_000_000
MAX_ALIASED_CHARS = MAX_DOCUMENT_BYTES
MAX_PROBLEMS = 100

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep; flatten it, or keep it in a file as data"
