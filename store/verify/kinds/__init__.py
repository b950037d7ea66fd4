"""A resolver for each kind of anchor."""

from aimem.store.verify.kinds.commands import Commands
from aimem.store.verify.kinds.flags import Flags
from aimem.store.verify.kinds.homes import SymbolFiles
from aimem.store.verify.kinds.packages import Dependencies, Versions
from aimem.store.verify.kinds.paths import Globs, Links, Paths
from aimem.store.verify.kinds.sets import Lists
from aimem.store.verify.kinds.signatures import Signatures
from aimem.store.verify.kinds.spans import Spans
from aimem.store.verify.kinds.symbols import Symbols
from aimem.store.verify.kinds.values import Values
from aimem.store.verify.kinds.words import Words
from aimem.store.verify.resolver import Resolver

RESOLVERS: dict[str, Resolver] = {
    resolver.kind: resolver
    for resolver in (
        *(Links(), Spans(), Globs(), Paths(), Commands(), Versions(), Dependencies(), Flags()),
        *(Symbols(), SymbolFiles(), Values(), Signatures(), Lists(), Words()),
    )
}
