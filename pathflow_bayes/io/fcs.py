"""FCS files. FlowIO parses the keywords; the events are read here, a block at a time.

FlowIO's own event reader holds all channels twice over, and gives up on 24-bit values and on
offsets that instruments commonly get wrong.
"""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
from flowio import FlowData
from flowio.exceptions import FlowIOException

from pathflow_bayes.io import spillover
from pathflow_bayes.io.labels import is_technical
from pathflow_bayes.io.scale import CEILING

SUFFIXES = (".fcs", ".lmd")
MAX_CHANNELS = 10_000
MAX_DATA_SETS = 10_000

_HEADER_BYTES = 58
# Small enough that a block stays in the processor's cache while its channels are picked out.
_BLOCK_BYTES = 2**20


class _Keywords(FlowData):
    """FlowIO's reading of one TEXT segment, without its verdict on the rest of the file."""

    def __init__(self, segment: bytes) -> None:
        segment = segment.rstrip(b" \0\r\n") if segment[:1] not in b" \0\r\n" else segment
        segment = segment.removesuffix(segment[:1]) + segment[:1]
        offsets = (_HEADER_BYTES, _HEADER_BYTES + len(segment) - 1, 0, 0, 0, 0)
        header = b"FCS2.0    " + b"".join(b"%8d" % offset for offset in offsets)
        self.text: dict[str, str] = {}
        with suppress(FlowIOException, KeyError, ValueError, EOFError, IndexError):
            super().__init__(BytesIO(header + segment), only_text=True, nextdata_offset=0)
        # An empty value doubles the delimiter, which glues its keyword to the next one.
        self.text = {
            key.rpartition(chr(segment[0]))[2].strip(): value.strip(" \0\r\n\t")
            for key, value in self.text.items()
        }


@dataclass(frozen=True)
class Channel:
    """One parameter: its detector's `name`, its `marker` if any, and how it is stored."""

    name: str
    marker: str
    kind: str
    size: int
    range: float
    decades: float
    factor: float

    def decode(self, stored: np.ndarray, order: str) -> np.ndarray:
        """The numbers in an events by bytes array."""
        if self.kind == "A":
            return stored.view(f"S{self.size}")[:, 0].astype(float)
        if self.kind != "I":
            return stored.view(f"{order}f{self.size}")[:, 0]
        if self.size in (1, 2, 4, 8):
            values = stored.view(f"{order}u{self.size}")[:, 0]
        else:
            places = 256 ** np.arange(self.size, dtype=np.uint64)
            values = stored @ (places if order == "<" else places[::-1])
        # Instruments keep flags in the bits above the channel's range.
        bits = math.ceil(math.log2(self.range)) if self.range > 1 else 64
        return values & (2**bits - 1) if bits < 8 * self.size else values

    def linearise(self, values: np.ndarray) -> None:
        """Undo log amplification and gain, in place."""
        if self.decades:
            values *= self.decades / self.range
            np.power(10, values, out=values)
        if self.factor != 1:
            values *= self.factor


def _number(text: str | None, default: float) -> float:
    try:
        return number if math.isfinite(number := float(text or "")) else default
    except ValueError:
        return default


def _channel(keywords: dict[str, str], number: int) -> Channel:
    def keyword(letter: str) -> str:
        return keywords.get(f"p{number}{letter}", "")

    name = " ".join(keyword("n").split()) or f"P{number}"
    kind = (keyword("datatype") or keywords.get("datatype", "")).upper()
    width = int(_number(keyword("b"), 0))
    size = {"F": 4, "D": 8, "A": width, "I": 0 if width % 8 or width > 64 else width // 8}.get(kind)
    if not size or size < 0:
        raise ValueError(
            f"the channel {name!r} has $DATATYPE {kind!r} and $P{number}B {keyword('b')!r}. "
            "Floats, doubles, integers of whole bytes and fixed-width text can be read"
        )
    span = _number(keyword("r"), 0)
    decades, _, at_zero = keyword("e").partition(",")
    log = _number(decades, 0)
    # flowCore writes linear values but may leave the keywords of the original amplifier.
    if keywords.get("transformation") in ("applied", "custom") and kind != "I":
        log, factor = 0.0, 1.0
    elif log > 0:
        if span <= 0:
            raise ValueError(f"the channel {name!r} is log-amplified but has no range $P{number}R")
        factor = _number(at_zero, 0) or 1
    elif name.lower() == "time":
        factor = _number(keywords.get("timestep"), 0) or 1
    else:
        factor = 1 / (_number(keyword("g"), 0) or 1)
    return Channel(name, " ".join(keyword("s").split()), kind, size, span, max(log, 0), factor)


class DataSet:
    """One acquisition in an FCS file, whose header is at the byte `base`."""

    def __init__(self, path: Path, handle: BinaryIO, base: int) -> None:
        self.path, self._base, self._file_size = path, base, path.stat().st_size
        handle.seek(base)
        header = handle.read(_HEADER_BYTES)
        if not header.startswith(b"FCS"):
            raise ValueError("it is truncated" if base else "it does not start with an FCS header")
        self._require(_HEADER_BYTES, "its header")
        offsets = [header[start : start + 8].strip() for start in range(10, 42, 8)]
        text_start, text_end, *data = (int(field) if field.isdigit() else 0 for field in offsets)
        self.keywords = self._read_keywords(handle, text_start, text_end)
        first, last = self._integer("beginstext"), self._integer("endstext")
        if 0 < first < last < self._file_size - base:
            self.keywords = self._read_keywords(handle, first, last) | self.keywords
        if self.keywords.get("mode", "L").upper() != "L":
            raise ValueError("it holds histograms, not single events. Export it in list mode")
        if not 0 < (count := self._integer("par")) <= MAX_CHANNELS:
            raise ValueError(f"$PAR gives {count} channels, where 1 to {MAX_CHANNELS:,} are read")
        self.channels = [_channel(self.keywords, number + 1) for number in range(count)]
        self._edges = np.cumsum([0, *(channel.size for channel in self.channels)]).tolist()
        self._order = self._byte_order()
        self._start, self.events = self._locate(data[0], data[1])
        self.next = self._integer("nextdata")
        self.channels = list(map(self._as_stored, range(count)))

    def _as_stored(self, index: int) -> Channel:
        """The standard has no log scale for floats, so such a channel's values must tell."""
        channel = self.channels[index]
        if channel.kind in "IA" or not channel.decades or not self.events:
            return channel
        peak = self._decode(next(self._blocks())[1], index).max()
        if peak > channel.range:
            return replace(channel, decades=0, factor=1)
        # Guava instruments store the logarithm itself.
        return replace(channel, range=channel.decades) if peak <= 1.5 * channel.decades else channel

    def _integer(self, keyword: str) -> int:
        return max(0, int(_number(self.keywords.get(keyword), 0)))

    def _require(self, end: int, part: str) -> None:
        if self._base + end > self._file_size:
            raise ValueError(
                f"it is truncated: {self._base + end:,} bytes are needed for {part}, and it has "
                f"{self._file_size:,}. Copy or export it again"
            )

    def _read_keywords(self, handle: BinaryIO, start: int, end: int) -> dict[str, str]:
        if not 0 < end - start < 10**8 - 100:
            raise ValueError("its header does not say where the keywords are")
        self._require(end, "its keywords")
        handle.seek(self._base + start)
        return _Keywords(handle.read(end - start + 1)).text

    def _byte_order(self) -> str:
        order = [int(_number(n, 0)) for n in self.keywords.get("byteord", "").split(",")]
        if 0 in order or order not in (sorted(order), sorted(order, reverse=True)):
            raise ValueError(f"the byte order {self.keywords.get('byteord')!r} is not supported")
        return "<" if order[0] == 1 else ">"

    def _locate(self, *from_header: int) -> tuple[int, int]:
        """The first byte of the events, and their number.

        The header and the keywords both give the segment, and either may be wrong. The right
        one has the length that the number of events calls for, give or take a byte.
        """
        stated = [(self._integer("begindata"), self._integer("enddata")), from_header]
        spans = [(start, end - start + 1) for start, end in stated if start]
        record = self._edges[-1]
        if self.keywords.get("tot"):
            events = self._integer("tot")
        else:
            events = max((length + 1 for _, length in spans), default=0) // record
        if not events:
            return 0, 0
        if not spans:
            raise ValueError("it does not say where its events start")
        needed = events * record
        start, length = min(spans, key=lambda span: abs(span[1] - needed))
        self._require(start + needed, f"its {events:,} events")
        one_start = len({span[0] for span in spans}) == 1
        if abs(length - needed) > 1 and not (one_start and (length > needed or length <= 0)):
            raise ValueError(
                f"it is damaged: {events:,} events need {needed:,} bytes, but its data segment "
                f"has {length:,}"
            )
        return start, events

    def _blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        record = self._edges[-1]
        buffer = np.empty((min(self.events, max(256, _BLOCK_BYTES // record)), record), np.uint8)
        with self.path.open("rb", buffering=0) as handle:
            handle.seek(self._base + self._start)
            for first in range(0, self.events, max(1, len(buffer))):
                block = buffer[: self.events - first]
                if handle.readinto(block.data) != block.size:
                    raise ValueError(f"{self.path} is truncated: it shrank while it was read.")
                yield first, block

    def _decode(self, block: np.ndarray, index: int) -> np.ndarray:
        stored = block[:, self._edges[index] : self._edges[index + 1]]
        return self.channels[index].decode(stored, self._order)

    @property
    def labels(self) -> list[tuple[str, str]]:
        """Each channel's detector and marker."""
        return [(channel.name, channel.marker) for channel in self.channels]

    def is_raw(self) -> bool:
        """Whether these are an instrument's values, rather than ones that a program transformed."""
        stained = [i for i, channel in enumerate(self.channels) if not is_technical(channel.name)]
        if not self.events or all(channel.kind == "I" for channel in self.channels):
            return True
        _, block = next(self._blocks())
        return 3 * sum(self._decode(block, i).max() > CEILING for i in stained) >= len(stained)

    def read(self, columns: Mapping[int, np.ndarray], compensate: bool | pd.DataFrame) -> None:
        """Fill an array for each wanted channel, by its position, with values on the linear scale.

        `compensate` is whether to apply the file's spillover, or a matrix to apply in its place.
        """
        mixed, unmixing = spillover.unmixing(compensate, self.keywords, self.labels, str(self.path))
        unmixed = [index for index in mixed if index in columns]
        weights = unmixing[:, [mixed.index(index) for index in unmixed]].T
        plain = [index for index in columns if index not in mixed]
        for first, block in self._blocks():
            rows = slice(first, first + len(block))
            for index in plain:
                columns[index][rows] = self._decode(block, index)
            if unmixed:
                detected = np.array([self._decode(block, index) for index in mixed], dtype=float)
                for index, values in zip(mixed, detected, strict=True):
                    self.channels[index].linearise(values)
                for index, values in zip(unmixed, weights @ detected, strict=True):
                    columns[index][rows] = values
        for index in plain:
            self.channels[index].linearise(columns[index])


def is_fcs(path: Path) -> bool:
    """Whether a file is meant as FCS. Older instruments save with endings such as `.001`."""
    with path.open("rb") as handle:
        return path.suffix.lower() in SUFFIXES or bool(re.match(rb"FCS\d\.\d  ", handle.read(8)))


def data_sets(path: Path) -> list[DataSet]:
    """The acquisitions in a file: one, or one for each well of a plate."""
    found: list[DataSet] = []
    base = 0
    try:
        with path.open("rb") as handle:
            while len(found) < MAX_DATA_SETS:
                latest = DataSet(path, handle, base)
                names = [[channel.name for channel in s.channels] for s in (*found[:1], latest)]
                # Coulter files store the same events a second time, under other channel names.
                if names[0] != names[-1] and latest.events == found[0].events:
                    return found
                found.append(latest)
                base += latest.next
                if not latest.next or base in (size := path.stat().st_size, size - 1):
                    return found
        raise ValueError(f"it is over the limit of {MAX_DATA_SETS:,} data sets")
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}.") from None
