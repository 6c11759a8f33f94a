"""Python values as JSON trees that give back exactly what went in.

JSON's own types stand for themselves. Anything else is `{"$": tag, "v": content}`. Nothing is ever
imported or executed on a tree's say: a class is rebuilt only if an annotation names it.
"""
