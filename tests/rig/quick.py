"""Choosing which cases of a slow test `make test` plays. `make faults` plays the others."""

import pytest


def quick_only(cases, *quick):
    """Return the cases as parameters, with all but the `quick` ones marked `long`."""
    return [x if x in quick else pytest.param(x, marks=pytest.mark.long) for x in cases]
