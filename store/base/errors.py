"""The one family of errors. A message names the cause and the way out."""


class AimemError(Exception):
    """Something that the user can act on. Front ends show the message, never a traceback."""


class InvalidInput(AimemError, ValueError):
    """An argument, file or setting that cannot be used as given."""


class UnknownMemory(AimemError, LookupError):
    """An id that names no memory, or more than one."""


class Refused(AimemError):
    """A valid request that is not allowed, or not safe, now."""


class StoreError(AimemError):
    """The store's file cannot be read or written."""


class StoreBusy(StoreError):
    """Another process held the lock for longer than we wait."""


class StoreReadOnly(StoreError):
    """The data folder cannot be written, as in an agent's sandbox."""


class StoreDamaged(StoreError):
    """The file is not a sound database."""
