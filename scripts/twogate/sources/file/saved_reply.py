"""A backend's reply that was saved to a file, read by that backend's own parser."""

from collections.abc import Iterator
from importlib import import_module

import numpy as np

from twogate.base import limits
from twogate.base.errors import InputError, SourceError
from twogate.base.reading import parse_json
from twogate.sources.file.chunks import Chunk
from twogate.sources.file.collect import Gathering


def read_reply(parser: str, chunks: Iterator[Chunk], gathering: Gathering) -> None:
    data = bytearray()
    for chunk in chunks:
        data += chunk.data
        if len(data) > limits.REPLY_BYTES:
            problem = f"is over the limit of {limits.REPLY_BYTES // limits.MIB} MiB for a reply"
            raise InputError(problem, "Ask for less.", gathering.name)
    body = parse_json(data.decode(), gathering.name)
    ids: list[int] = []
    times: list[float] = []
    values: list[float | None] = []
    try:
        for name, labels, own, numbers in import_module(f"twogate.sources.{parser}").read_saved(
            body
        ):
            ids += [gathering.identify(name, tuple(labels.items()), 1)] * len(own)
            times.extend(own)
            # null is a gap, and NaN a sample to throw away, which a gathering knows as infinity.
            values += [np.inf if value != value else value for value in numbers]
    except SourceError as error:
        raise InputError(
            error.problem, "Save the reply to a range query.", gathering.name
        ) from None
    gathering.add(np.array(ids, np.int32), np.array(times, float), np.array(values, float))
