"""The sentence model. Only this module and `vectors` need the `semantic` extra."""

from collections.abc import Sequence

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from aimem.store.search.words import with_names_apart

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"  # Stored vectors are of these weights.
_MOST_TOKENS = 256

Vectors = NDArray[np.float32]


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
