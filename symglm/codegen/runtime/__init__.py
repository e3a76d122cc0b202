"""The routines that generated programs are assembled from. They are read as source, and symglm never runs them.

They keep to the part of Python that `translation` can turn into C and Julia: floats, ints, lists of at most CAPACITY
items, named tuples and top-level functions. A variable is first assigned in the outermost block that uses it, and a
quotient always has a float in it. Arithmetic is that of C in every language: nothing raises, and
`max` and `min` keep their first argument unless the second is beyond it. Only docstrings reach the other languages,
so there are no comments.
"""
