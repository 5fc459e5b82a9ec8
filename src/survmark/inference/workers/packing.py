"""A stage's work as bytes, with no array packed twice for the stages of one analysis.

The work is pickled without the contents of its arrays. Those go into parcels, unless an earlier
stage's parcel has the same bytes. So nothing need say which objects are the data, and an array
that has changed is never mistaken for the one that was sent.
"""

import hashlib
import io
import pickle
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from threading import Lock
from typing import Any, TypeAlias

import cloudpickle

from survmark.data.cohort import Cohort
from survmark.data.sample import Sample
from survmark.errors import InputError

Work: TypeAlias = Callable[[Any], Any]
_UNPACKING = Lock()


class Parcel:
    """The contents of some arrays, by their checksums. Dask would take a dataclass apart."""

    def __init__(self, contents: dict[bytes, bytes]) -> None:
        self.contents = contents

    def __sizeof__(self) -> int:
        return sum(map(len, self.contents.values()))


class PackedWork:
    """Work that a worker unpacks once, and keeps for as long as it keeps this object."""

    def __init__(self, pickled: bytes, checksums: list[bytes], made_by: str) -> None:
        self._pickled, self._checksums, self._made_by = pickled, checksums, made_by
        self._work: Work | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedWork, (self._pickled, self._checksums, self._made_by)

    def unpack(self, *parcels: Parcel) -> Work:
        """The work, from the parcels that came with it."""
        with _UNPACKING:
            if self._work is None:
                if (own := version("survmark")) != self._made_by:
                    raise InputError(
                        f"A worker has survmark {own}, but the analysis runs on {self._made_by}. "
                        "Install the same version on every worker."
                    )
                contents = {key: one for parcel in parcels for key, one in parcel.contents.items()}
                buffers = (bytearray(contents[checksum]) for checksum in self._checksums)
                self._work = pickle.loads(self._pickled, buffers=buffers)
            return self._work


def pack(work: Work, sent: list[Parcel]) -> tuple[PackedWork, list[Parcel]]:
    """The work and the parcels that it needs: some of those already `sent`, and any new one."""
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    try:
        _Pickler(stream, buffers.append).dump(work)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"The scores cannot be sent to the executor's workers ({error}). Give an estimator "
            "that can be pickled, or leave executor out."
        ) from error
    checksums = [hashlib.sha256(buffer.raw()).digest() for buffer in buffers]
    parcels = [parcel for parcel in sent if not parcel.contents.keys().isdisjoint(checksums)]
    new = {
        checksum: bytes(buffer.raw())
        for checksum, buffer in zip(checksums, buffers, strict=True)
        if not any(checksum in parcel.contents for parcel in parcels)
    }
    packed = PackedWork(stream.getvalue(), checksums, version("survmark"))
    return packed, [*parcels, Parcel(new)] if new else parcels


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Takes closures too, and leaves behind the columns that a sample does not use."""

    def __init__(self, stream: io.BytesIO, keep: Callable[[pickle.PickleBuffer], None]) -> None:
        super().__init__(stream, protocol=5, buffer_callback=keep)
        self._cohorts: dict[tuple[Cohort, tuple[str, ...]], Cohort] = {}

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Sample):
            return super().reducer_override(value)
        if (key := (value.cohort, value.columns)) not in self._cohorts:
            self._cohorts[key] = value.cohort.with_only(value.columns)
        return replace(value, cohort=self._cohorts[key]).__reduce_ex__(5)
