"""A resolver for each kind of anchor."""

from aimem.store.verify.kinds.commands import Commands
from aimem.store.verify.kinds.dependencies import Dependencies
from aimem.store.verify.kinds.flags import Flags
from aimem.store.verify.kinds.globs import Globs
from aimem.store.verify.kinds.homes import Homes
from aimem.store.verify.kinds.links import Links
from aimem.store.verify.kinds.paths import Paths
from aimem.store.verify.kinds.spans import Spans
from aimem.store.verify.kinds.symbols import Symbols
from aimem.store.verify.kinds.values import Values
from aimem.store.verify.kinds.versions import Versions
from aimem.store.verify.resolver import Resolver

RESOLVERS: dict[str, Resolver] = {
    resolver.kind: resolver
    for resolver in (
        *(Links(), Spans(), Globs(), Paths(), Commands()),
        *(Versions(), Dependencies(), Flags(), Symbols(), Homes(), Values()),
    )
}
