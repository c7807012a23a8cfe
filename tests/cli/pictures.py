"""Plain writers of images and videos, from their specifications. A picture is a list of rows of pixel tuples."""

import struct
import zlib


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png_of_bytes(rows, width, depth=8, channels=3, orientation=None):
    header = struct.pack(">2I5B", width, len(rows), depth, 2 if channels == 3 else 0, 0, 0, 0)
    exif = b"MM\0*" + struct.pack(">IH2HI2HI", 8, 1, 0x112, 3, 1, orientation or 1, 0, 0)
    packer = zlib.compressobj(1)
    pixels = b"".join(packer.compress(b"\0" + row) for row in rows) + packer.flush()
    chunks = [(b"IHDR", header), *[(b"eXIf", exif)] * bool(orientation), (b"IDAT", pixels), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def png(picture, depth=8, orientation=None):
    width, channels = len(picture[0]), len(picture[0][0])
    layout = f">{width * channels}{'H' if depth == 16 else 'B'}"
    rows = [struct.pack(layout, *(value for pixel in row for value in pixel)) for row in picture]
    return png_of_bytes(rows, width, depth, channels, orientation)


def read_shapes_png(path):
    """`yoke shapes` writes 8-bit RGB, with each byte as its difference from the pixel to its left."""
    data, at, packed = path.read_bytes(), 8, b""
    (width,) = struct.unpack(">I", data[16:20])
    while at < len(data):
        length, name = struct.unpack(">I4s", data[at : at + 8])
        packed += data[at + 8 : at + 8 + length] if name == b"IDAT" else b""
        at += 12 + length
    lines, picture = zlib.decompress(packed), []
    for start in range(0, len(lines), 3 * width + 1):
        assert lines[start] == 1
        row = bytearray(lines[start + 1 : start + 1 + 3 * width])
        for i in range(3, len(row)):
            row[i] = (row[i] + row[i - 3]) % 256
        picture.append([tuple(row[i : i + 3]) for i in range(0, len(row), 3)])
    return picture


def turned_left(picture, quarters=1):
    for _ in range(quarters):
        picture = [list(column) for column in zip(*picture, strict=True)][::-1]
    return picture


def avi(frames):
    """Of 48-pixel PNG frames."""

    def chunk(name, data):
        return name + struct.pack("<I", len(data)) + data + b"\0" * (len(data) % 2)

    header = chunk(b"avih", struct.pack("<14I", 100000, 0, 0, 0, len(frames), 0, 1, 0, 48, 48, 0, 0, 0, 0))
    stream = chunk(b"strh", b"vidsMPNG" + struct.pack("<12I", 0, 0, 0, 1, 10, 0, len(frames), 0, 0, 0, 0, 0))
    stream += chunk(b"strf", struct.pack("<3I2H4s5I", 40, 48, 48, 1, 24, b"MPNG", 0, 0, 0, 0, 0))
    movie = chunk(b"LIST", b"movi" + b"".join(chunk(b"00dc", frame) for frame in frames))
    return chunk(b"RIFF", b"AVI " + chunk(b"LIST", b"hdrl" + header + chunk(b"LIST", b"strl" + stream)) + movie)


def mov(frames, quarters=0):
    """Of 48-pixel PNG frames that a player turns clockwise by `quarters`. Its index comes first."""

    def box(name, *parts):
        return struct.pack(">I", 8 + sum(map(len, parts))) + name + b"".join(parts)

    def words(*numbers):
        return struct.pack(f">{len(numbers)}i", *numbers)

    def matrix(turns):
        cosine, sine = (value << 16 for value in [(1, 0), (0, 1), (-1, 0), (0, -1)][turns])
        return words(cosine, sine, 0, -sine, cosine, 0, 0, 0, 1 << 30)

    def index(offset):
        count = len(frames)
        entry = box(b"png ", words(0, 1, 0, 0, 0, 0, 48 << 16 | 48), bytes(46), struct.pack(">2h", 24, -1))
        tables = [
            box(b"stsd", words(0, 1), entry),
            box(b"stts", words(0, 1, count, 1)),
            box(b"stsc", words(0, 1, 1, count, 1)),
            box(b"stsz", words(0, 0, count, *map(len, frames))),
            box(b"stco", words(0, 1, offset)),
        ]
        media = box(b"mdhd", words(0, 0, 0, 10, count, 0)), box(b"hdlr", words(0), b"mhlrvide", bytes(13))
        header = box(b"tkhd", words(3, 0, 0, 1, 0, count, 0, 0, 0, 0), matrix(quarters), words(48 << 16, 48 << 16))
        track = box(b"trak", header, box(b"mdia", *media, box(b"minf", box(b"stbl", *tables))))
        movie = box(b"mvhd", words(0, 0, 0, 10, count, 1 << 16, 1 << 24, 0, 0), matrix(0), bytes(24), words(2))
        return box(b"ftyp", b"qt  ", words(0), b"qt  ") + box(b"moov", movie, track)

    return index(len(index(0)) + 8) + box(b"mdat", *frames)


def npy(picture, code="H", channels_first=False):
    """`code` is one of `struct`'s."""
    shape = (len(picture), len(picture[0]), len(picture[0][0]))
    values = [value for row in picture for pixel in row for value in pixel]
    if channels_first:
        values = [value for channel in range(shape[2]) for value in values[channel :: shape[2]]]
        shape = (shape[2], *shape[:2])
    kind = {"B": "u1", "H": "u2", "f": "f4", "d": "f8"}[code]
    header = repr({"descr": f"<{kind}", "fortran_order": False, "shape": shape}).encode() + b"\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + struct.pack(f"<{len(values)}{code}", *values)


def tiff_pages(pages, order="<", more_tags=None):
    """Each page is a picture and the `struct` code of its samples. `more_tags` are numbers, or short texts."""
    data = (b"II" if order == "<" else b"MM") + struct.pack(order + "H", 42)
    for picture, code in pages:
        values = [value for row in picture for pixel in row for value in pixel]
        strip = struct.pack(f"{order}{len(values)}{code}", *values)
        samples = len(picture[0][0])
        tags = {256: len(picture[0]), 257: len(picture), 258: 8 * struct.calcsize(code), 277: samples}
        tags |= {262: 2 if samples == 3 else 1, 273: len(data) + 4, 279: len(strip), 339: 3 if code in "fd" else 1}
        tags |= more_tags or {}
        data += struct.pack(order + "I", len(data) + 4 + len(strip)) + strip + struct.pack(order + "H", len(tags))
        for tag, value in sorted(tags.items()):
            fields = (2, len(value) + 1, value) if isinstance(value, bytes) else (4, 1, value)
            data += struct.pack(f"{order}2HI{'4s' if isinstance(value, bytes) else 'I'}", tag, *fields)
    return data + bytes(4)
