"""Writes FCS files byte by byte, with the faults that real instruments have."""

import numpy as np


def fcs_bytes(
    values,
    names,
    *,
    markers=(),
    bits=None,
    order="<",
    keywords=None,
    delimiter="/",
    header_shift=(0, 0),
    text_shift=(0, 0),
    more=False,
):
    """Floats, or integers of the widths `bits`. A keyword set to None is left out.

    The shifts are added to the data offsets. `more` points $NEXTDATA just past these bytes.
    """
    values = np.asarray(values)
    if bits is None:
        data = values.astype(f"{order}f4").tobytes()
    else:
        endian = "little" if order == "<" else "big"
        data = b"".join(
            int(value).to_bytes(width // 8, endian)
            for row in values
            for value, width in zip(row, bits, strict=True)
        )
    start = 32768
    end = start + len(data) - 1
    text = {
        "$BYTEORD": "1,2,3,4" if order == "<" else "4,3,2,1",
        "$DATATYPE": "F" if bits is None else "I",
        "$MODE": "L",
        "$NEXTDATA": end + 1 if more else 0,
        "$PAR": len(names),
        "$TOT": len(values),
        "$BEGINDATA": start + text_shift[0],
        "$ENDDATA": end + text_shift[1],
    }
    for number, name in enumerate(names, start=1):
        width = 32 if bits is None else bits[number - 1]
        text |= {f"$P{number}N": name, f"$P{number}B": width, f"$P{number}R": 2**width}
        text[f"$P{number}E"] = "0,0"
        if markers:
            text[f"$P{number}S"] = markers[number - 1]
    pairs = [pair for pair in (text | (keywords or {})).items() if pair[1] is not None]
    fields = [str(field).replace(delimiter, delimiter * 2) for pair in pairs for field in pair]
    segment = (delimiter + delimiter.join(fields) + delimiter).encode()
    span = (0, 0) if end > 99_999_999 else (start + header_shift[0], end + header_shift[1])
    header = b"FCS3.1    " + b"".join(b"%8d" % n for n in (58, 57 + len(segment), *span, 0, 0))
    return (header + segment).ljust(start) + data


def write_fcs(path, values, names, **options):
    path.write_bytes(fcs_bytes(values, names, **options))
    return path
