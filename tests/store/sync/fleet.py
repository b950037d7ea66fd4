"""Several devices, each with a clone and a store of its own, and the remote between them."""

import json
import subprocess
from itertools import product

from aimem.store import Store
from aimem.store.memories.curate import Draft, add_to
from aimem.store.sync.devices import key_file, note_seen, this_device
from tests.support import writer_of


def git(directory, *args, stdin=b""):
    done = subprocess.run(["git", "-C", directory, *args], input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Fleet:
    def __init__(self, folder, repo):
        self.folder, self.repo = folder, repo
        self.remote = folder / "memory.git"
        self._open = []
        self.remote.mkdir(parents=True)
        git(self.remote, "init", "-q", "--bare", "--template=")

    def device(self, name, root=None, **options):
        """A store in a home of that name, open in a new clone unless given a folder."""
        root = root or self.repo.clone(self.folder / name / "shop", "--template=").root
        self._open.append(Store.open(root, home=self.folder / name / "aimem", **options))
        return self._open[-1]

    def trusting(self, *names):
        """Devices that trust each other. Syncing until they have met would cost far more."""
        stores = [self.device(name) for name in names]
        signers = [
            this_device(store._core.scope, store._core.mirror.home, set()) for store in stores
        ]
        for store, signer in product(stores, signers):
            note_seen(store._core.scope, signer._replace(standing="trusted"))
        return stores

    def sync(self, *stores, **options):
        return [store.sync.run(str(self.remote), **options) for store in stores][-1]

    def close(self):
        for store in self._open:
            store.close()

    def branches(self):
        return git(self.remote, "for-each-ref", "--format=%(refname:short)").decode().split()

    def files(self, branch):
        names = git(self.remote, "ls-tree", "--name-only", branch).decode().split()
        return {name: git(self.remote, "show", f"{branch}:{name}") for name in names}

    def everything(self):
        """All that the remote's branches hold now."""
        return b"".join(b"".join(self.files(branch).values()) for branch in self.branches())

    def rewrite(self, branch, files, key=None):
        """Replace a branch, as anyone who can write to the remote could."""
        listing = b"".join(
            b"100644 blob %b\t%b\n"
            % (git(self.remote, "hash-object", "-w", "--stdin", stdin=data).strip(), name.encode())
            for name, data in files.items()
        )
        tree = git(self.remote, "mktree", stdin=listing).decode().strip()
        signing = [f"-S{key}"] if key else []
        commit = git(self.remote, "-c", "gpg.format=ssh", "commit-tree", *signing, "-m", "x", tree)
        git(self.remote, "update-ref", f"refs/heads/{branch}", commit.decode().strip())


def id_of(store):
    return store.sync.devices()[0].id


def key_of(store):
    return key_file(store.home, id_of(store))


def branch_of(store):
    return f"aimem/{store.checkout.workspace.id}/{id_of(store)}"


def trust_all(store):
    for device in store.sync.devices()[1:]:
        store.sync.trust(device.id)


def add_kind(store, kind, text):
    with writer_of(store).batch(kind, "capture") as batch:
        return add_to(batch, Draft(text, tier="ephemera", kind=kind))


def served(store):
    return sorted(memory.text for memory in store.search(limit=0))


def events_in(files):
    lines = b"".join(data for name, data in files.items() if name.startswith("events-"))
    return [json.loads(line) for line in lines.splitlines()]


def holders(folder, *words):
    """The files that hold any of the words: in their bytes, or compressed in a git repository."""
    contents = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    for objects in folder.rglob("objects"):
        contents[objects] = git(objects.parent, "cat-file", "--batch", "--batch-all-objects")
    wanted = [word.lower().encode() for word in words]
    return [path for path, held in contents.items() if any(map(held.lower().count, wanted))]
