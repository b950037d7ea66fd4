"""The list of what a release promised, and the rule for keeping a promise.

A line of the list is `label: promise`, and the promise has one of three forms:

    (a, *, b=1)     a signature: every call that it took must still mean the same
    [a b c]         a tuple's fields: more may follow
    a b c           a set of words: more may join
"""

import ast
import re


def read(text):
    """A promise goes on over indented lines."""
    lines = re.sub(r"\n +", " ", text).splitlines()
    return dict(line.split(": ", 1) for line in lines if line and not line.startswith("#"))


def broken(promised, found):
    """A sentence for each promise that `found` does not keep."""
    faults = []
    for label, promise in promised.items():
        if label not in found:
            faults.append(f"{label} is gone")
        elif promise.startswith(("(", "[")):
            keeps = _takes_the_same_calls if promise.startswith("(") else _begins_the_same
            if not keeps(promise, found[label]):
                faults.append(f"{label} was {promise} and is {found[label]}")
        elif lost := set(promise.split()) - set(found[label].split()):
            faults.append(f"{label} lost {' '.join(sorted(lost))}")
    return faults


def _begins_the_same(old, new):
    fields = old.strip("[]").split()
    return new.strip("[]").split()[: len(fields)] == fields


def _takes_the_same_calls(old, new):
    (order, defaults, rest), (new_order, new_defaults, new_rest) = map(_parameters, (old, new))
    return (
        new_order[: len(order)] == order
        and (not rest or (new_rest and new_order == order))
        and defaults.keys() <= new_defaults.keys()
        and all(
            defaults[name] in (None, default) if name in defaults else default is not None
            for name, default in new_defaults.items()
        )
    )


def _parameters(signature):
    """The positional names, the default of each name that can be a keyword, and any `*rest`."""
    given = ast.parse(f"def f{signature}: pass").body[0].args
    order = [argument.arg for argument in (*given.posonlyargs, *given.args)]
    values = [None] * (len(order) - len(given.defaults)) + given.defaults + given.kw_defaults
    names = order + [argument.arg for argument in given.kwonlyargs]
    defaults = {
        name: value and ast.unparse(value)
        for name, value in list(zip(names, values, strict=True))[len(given.posonlyargs) :]
    }
    return order, defaults, bool(given.vararg)
