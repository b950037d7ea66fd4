"""The sentence model, and memories as its vectors. Only this needs the `semantic` extra."""

import json
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from aimem.store.base.model import Progress
from aimem.store.db import queries
from aimem.store.db.queries import ROW_BITS
from aimem.store.db.scope import Scope, revision
from aimem.store.search.index import with_names_apart

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"  # Stored vectors are of these weights.
_MOST_TOKENS = 256

Vectors = NDArray[np.float32]
_PASSAGE = 60  # Words.
_MOST_PASSAGES = 32  # Of one memory, spread evenly over it.
_UNRELATED = 0.2  # The cosine that texts reach without having anything to do with each other.
_COMMON_GROUND = 0.5  # How much of the passages' mean vector is taken out of a comparison,
_TOO_FEW_TO_TELL = 20  # once there are many more passages than this.
_WRITTEN_AT_ONCE = 64
_FEW = 16
_READ_AT_ONCE = 10_000


class Model:
    def __init__(self) -> None:
        """Load it from Hugging Face's cache, fetching it the first time."""
        tokenizer = Tokenizer.from_file(_fetch("tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = Truncation(max_length=_MOST_TOKENS), None
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = 1  # It works in the background of something else.
        self._session = onnxruntime.InferenceSession(
            _fetch("onnx/model_quantized.onnx"), options, providers=["CPUExecutionProvider"]
        )

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A vector of length 1 for each text.

        One at a time: the model quantises a batch as a whole, so that a text's vector would
        depend on its neighbours.
        """
        return np.stack([self._embed(text) for text in texts])

    def _embed(self, text: str) -> Vectors:
        """The model learned from prose, so a text with identifiers is also read as plain words."""
        readings = {" ".join(text.split()), with_names_apart(text)}
        return _unit(np.sum([self._read(reading) for reading in readings], axis=0))

    def _read(self, text: str) -> Vectors:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        return _unit(self._session.run(None, inputs)[0][0].mean(axis=0))


def _unit(vector: Vectors) -> Vectors:
    scaled: Vectors = vector / np.linalg.norm(vector)
    return scaled


def _fetch(name: str) -> str:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(REPOSITORY, name, revision=_REVISION)
    if isinstance(cached, str):  # Asking the hub would cost a request at every start.
        return cached
    # Offline, this fails at once, where a download would retry aloud for half a minute.
    hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, name, revision=_REVISION))
    return hub.hf_hub_download(REPOSITORY, name, revision=_REVISION)


class _Block(NamedTuple):
    """Passages that were read together: a row of each array for every one."""

    ids: NDArray[np.int64]
    numbers: NDArray[np.int64]
    vectors: Vectors


class _Passages:
    """Vectors to compare with, less part of what they all share.

    One project's notes are all somewhat alike, so the blandest would be near every query.
    """

    def __init__(self, blocks: Sequence[_Block] = ()) -> None:
        self.blocks = blocks
        self._numbers = np.concatenate([np.empty(0, np.int64), *(b.numbers for b in blocks)])
        total = sum((b.vectors.sum(axis=0) for b in blocks), np.zeros(DIMENSIONS, np.float32))
        self._centre = total * (_COMMON_GROUND / (len(self._numbers) + _TOO_FEW_TO_TELL))
        self._toward_centre = self._times(self._centre)

    def likenesses(self, asked: Vectors, worth: float) -> dict[int, float]:
        """Squared cosines, seen from the centre: a close match counts far more than a loose one."""
        centre, cosines = self._centre, self._times(asked)
        related = np.flatnonzero(cosines > _UNRELATED)
        toward, offset = self._toward_centre[related], asked - centre
        products = np.maximum(cosines[related] - toward - offset @ centre, 0)
        likeness = worth * products**2 / ((offset @ offset) * (1 - 2 * toward + centre @ centre))
        order = np.argsort(likeness)  # So a memory's best passage comes last.
        numbers = self._numbers[related[order]]
        return dict(zip(numbers.tolist(), likeness[order].tolist(), strict=True))

    def _times(self, vector: Vectors) -> Vectors:
        return np.concatenate([vector[:0], *(block.vectors @ vector for block in self.blocks)])


class VectorIndex:
    def __init__(self, scope: Scope, model: Model) -> None:
        self._scope = scope
        self._model = model
        self._embedding, self._reading = threading.Lock(), threading.Lock()
        self._backlog: tuple[int, list[int]] = (-1, [])
        self._read_at: tuple[object, ...] = ()
        self._passages = _Passages()

    def embed_missing(
        self, progress: Progress | None = None, stop: threading.Event | None = None
    ) -> None:
        """Embed what this checkout sees and has no vector yet, the latest first."""
        with self._embedding:
            at, missing = self._missing()
            for start in range(0, len(missing), _WRITTEN_AT_ONCE):
                if stop and stop.is_set():
                    return
                done = min(start + _WRITTEN_AT_ONCE, len(missing))
                self._embed(missing[start:done])
                self._backlog = at, missing[done:]
                if progress:
                    progress(done, len(missing))

    @property
    def is_nearly_complete(self) -> bool:
        """Whether so little is missing that a search can embed it on its way."""
        return len(self._missing()[1]) <= _FEW

    def _missing(self) -> tuple[int, list[int]]:
        """The revision, and the row numbers that have no vector at it."""
        db, backlog = self._scope.db, self._backlog
        if (now := revision(db)) != backlog[0]:
            rows = db.rows(
                queries.MISSING_VECTORS.format(visible=self._scope.visible), (REPOSITORY,)
            )
            backlog = self._backlog = now, [number for (number,) in rows]
        return backlog

    def likenesses(self, text: str, workspaces: Sequence[int], worth: float) -> dict[int, float]:
        """By row number, how like the text each memory's best passage is, times `worth`."""
        [asked] = self._model.embed([text])
        return self.read(workspaces).likenesses(asked, worth)

    def read(self, workspaces: Sequence[int]) -> _Passages:
        """These workspaces' vectors, fetching only what changed since the last time."""
        db = self._scope.db
        with self._reading:
            state = (revision(db), db.value(queries.LAST_VECTOR), *workspaces)
            if state != self._read_at:
                wanted = np.array([id for w in workspaces for id in self._stored_ids(w)], np.int64)
                kept = [_only(block, wanted) for block in self._passages.blocks]
                held = np.concatenate([wanted[:0], *(block.ids for block in kept)])
                fetched = self._fetch(wanted[~np.isin(wanted, held)].tolist())
                self._passages = _Passages([b for b in (*kept, *fetched) if len(b.ids)])
                self._read_at = state
            return self._passages

    def _embed(self, numbers: list[int]) -> None:
        db, rows = self._scope.db, []
        for number, text, rationale in db.rows_in(
            queries.STILL_MISSING_VECTORS, (REPOSITORY,), numbers
        ):
            vectors = self._model.embed(_passages(f"{text} {rationale or ''}"))
            scaled = vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True))
            packed = scaled.round().astype(np.int8).tobytes()
            rows.append((REPOSITORY, packed, number, text, rationale))
        if rows:
            with db.writing(derived=True):
                db.run_many(queries.INSERT_VECTOR, rows)

    def _stored_ids(self, workspace: int) -> list[int]:
        span = (workspace << ROW_BITS, (workspace + 1) << ROW_BITS)
        ids: list[int] = json.loads(self._scope.db.value(queries.VECTOR_IDS, (*span, REPOSITORY)))
        return ids

    def _fetch(self, ids: list[int]) -> Iterator[_Block]:
        for start in range(0, len(ids), _READ_AT_ONCE):
            if rows := self._scope.db.rows_in(
                queries.VECTORS, (), ids[start : start + _READ_AT_ONCE]
            ):
                found, numbers, packed = zip(*rows, strict=True)
                counts = [len(passages) // DIMENSIONS for passages in packed]
                vectors = np.frombuffer(b"".join(packed), np.int8).astype(np.float32)
                matrix = vectors.reshape(-1, DIMENSIONS)
                matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
                yield _Block(np.repeat(found, counts), np.repeat(numbers, counts), matrix)


def _only(block: _Block, ids: NDArray[np.int64]) -> _Block:
    live = np.isin(block.ids, ids)
    if live.all():
        return block
    return _Block(block.ids[live], block.numbers[live], block.vectors[live])


def _passages(text: str) -> list[str]:
    words = text.split()
    step = max(_PASSAGE // 2, len(words) // _MOST_PASSAGES)
    starts = range(0, max(len(words) - _PASSAGE // 2, 1), step)
    return [" ".join(words[start : start + _PASSAGE]) for start in starts]
