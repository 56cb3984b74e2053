"""Views read what an ad states outright. One job's runaway expression must not spoil a listing."""

from collections.abc import Iterable

from kuntur.classad import ClassAd, Expr


def literals(ad: ClassAd, names: Iterable[str]) -> ClassAd:
    found = ((name, ad.get(name)) for name in names)
    return ClassAd({n: v for n, v in found if v is not None and not isinstance(v, Expr)})
