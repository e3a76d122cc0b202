from symglm.formula.meaning import meaning
from symglm.formula.parser import Source


def tape(text):
    """By the trusted code alone, with no SymPy to refuse or to rewrite anything."""
    source = Source(text)
    return meaning(source.formula(source.tree))
