"""Decodes or encodes one video for pyav_module.cpp, through the socket that is its standard input.

A message is a row of 64-bit numbers, or a text after its length. Pixels are BGR, with no gaps between rows. A rate
is the number of frames in 1000 seconds.

| Role  | Receives                                    | Answers                                                 |
|-------|---------------------------------------------|---------------------------------------------------------|
| read  | The source; whether it is a camera's number | Has PyAV, is open, frames stated, rate                  |
|       | The number of frames to skip                | Frames read, width or 0, height, left turns; the pixels |
|       | -1                                          | Whether frames follow the damage that ended the video   |
| write | The path; rate, width, height               | Is open                                                 |
|       | Width, height; the pixels                   |                                                         |
"""

import contextlib
import itertools
import os
import socket
import struct
import sys
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

# A stream that is silent for this many seconds has ended.
TIMEOUT = 30
MOST_DAMAGED_PACKETS = 10_000


class Channel:
    def __init__(self) -> None:
        self.socket = socket.socket(fileno=0)
        self.input = self.socket.makefile("rb")

    def receive_bytes(self, size: int) -> bytes:
        received = self.input.read(size)
        if len(received) < size:
            raise EOFError
        return received

    def receive_numbers(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{count}q", self.receive_bytes(8 * count))

    def receive_text(self) -> str:
        return os.fsdecode(self.receive_bytes(*self.receive_numbers(1)))

    def send_numbers(self, *numbers: int) -> None:
        self.socket.sendall(struct.pack(f"{len(numbers)}q", *numbers))


def decoded(stream: Any, is_live: bool) -> Iterator[Any]:
    """Yields frames, and None for each damaged packet of a file. A live stream loses packets and goes on."""
    import av

    has_begun = False
    with contextlib.suppress(av.FFmpegError):
        for packet in stream.container.demux(stream):
            # An empty packet repeats the frame before it, but the decoder would take it for the end.
            if packet.size == 0:
                continue
            try:
                for frame in stream.decode(packet):
                    has_begun = True
                    yield frame
            except av.FFmpegError:
                # A recording may start between two key frames.
                if has_begun and not is_live:
                    yield None
    with contextlib.suppress(av.FFmpegError):
        yield from stream.decode(None)


def stated_frames_and_rate(stream: Any) -> tuple[int, int]:
    rate = stream.average_rate or stream.guessed_rate or 0
    # Streams state no rate, or that of their clock.
    if not 0 < rate < 1000:
        return 0, 30_000
    seconds = (stream.container.duration or 0) / 1e6
    return max(stream.frames or round(seconds * rate), 0), round(1000 * rate)


def read(channel: Channel) -> None:
    source, (is_camera,) = channel.receive_text(), channel.receive_numbers(1)
    try:
        import av
        from av.video.reformatter import VideoReformatter
    except ImportError:
        return channel.send_numbers(False, False, 0, 0)
    try:
        if is_camera:
            container = av.open(f"/dev/video{source}", format="v4l2")
        else:
            container = av.open(source, options={"rtsp_flags": "prefer_tcp"}, timeout=TIMEOUT)
        stream = next(one for one in container.streams.video if one.cctx is not None)
    except (av.FFmpegError, StopIteration):
        return channel.send_numbers(True, False, 0, 0)
    is_live = not os.path.isfile(source)
    # Decoding several frames at once would delay those of a live source.
    stream.cctx.thread_type = "SLICE" if is_live else "AUTO"
    channel.send_numbers(True, True, *stated_frames_and_rate(stream))

    frames, frames_read, reformatter = decoded(stream, is_live), 0, VideoReformatter()
    while True:
        (skipped,) = channel.receive_numbers(1)
        if skipped < 0:
            channel.send_numbers(any(frame is not None for frame in itertools.islice(frames, MOST_DAMAGED_PACKETS)))
            continue
        for _ in range(skipped + 1):
            if (frame := next(frames, None)) is None:
                break
            frames_read += 1
        if frame is None:
            channel.send_numbers(frames_read, 0, 0, 0)
            continue
        left_turns = frame.rotation // 90 % 4 if frame.rotation % 90 == 0 else 0
        channel.send_numbers(frames_read, frame.width, frame.height, left_turns)
        pixels: Any = reformatter.reformat(frame, format="bgr24").to_ndarray()
        channel.socket.sendall(pixels if pixels.flags.c_contiguous else pixels.tobytes())


def write(channel: Channel) -> None:
    """After a failure the file has no index, which is how the caller notices."""
    import av
    import numpy

    path, (rate, width, height) = channel.receive_text(), channel.receive_numbers(3)
    try:
        container = av.open(path, "w", format="mp4")
        # MPEG-4 counts at most 65,535 ticks in a second. The quantiser fixes the quality, whatever the size.
        period = Fraction(1000, max(rate, 1)).limit_denominator(65535)
        stream = container.add_stream("mpeg4", 1 / period, options={"qmin": "3", "qmax": "3"})
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = width, height, "yuv420p"
        container.start_encoding()
    except av.FFmpegError:
        return channel.send_numbers(False)
    channel.send_numbers(True)

    try:
        with contextlib.suppress(EOFError):
            while True:
                width, height = channel.receive_numbers(2)
                pixels = numpy.frombuffer(channel.receive_bytes(3 * width * height), numpy.uint8)
                frame = av.VideoFrame.from_ndarray(pixels.reshape(height, width, 3), format="bgr24")
                container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        container.close()
    except av.FFmpegError:
        # An orderly exit would write the index of the frames so far.
        os._exit(1)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        {"read": read, "write": write}[sys.argv[1]](Channel())
