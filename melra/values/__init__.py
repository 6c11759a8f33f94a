"""Python values as JSON trees that give back exactly what went in.

JSON's own types stand for themselves. Anything else is `{"$": tag, "v": content}`. No code of
the user's is imported or executed on a tree's say: a class is rebuilt only if an annotation names
it, or if it is one of those in `libraries`.
"""
