"""Plain readers of the formats that yoke writes, from their specifications."""

import json
import struct
from collections import defaultdict


def read_varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def read_message(data):
    """A protocol buffer's values by field number: integers, or bytes."""
    fields, at = defaultdict(list), 0
    while at < len(data):
        key, at = read_varint(data, at)
        if key & 7 == 0:
            value, at = read_varint(data, at)
        else:
            size, at = read_varint(data, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
            value, at = data[at : at + size], at + size
        fields[key >> 3].append(value)
    return fields


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def read_events(folder):
    """The values of each tag by step: a number, or an image's bytes."""
    values = defaultdict(dict)
    for path in sorted(folder.glob("events.out.tfevents.*")):
        data = path.read_bytes()
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            record = data[12 : 12 + size]
            assert data[8:12] == masked_crc(data[:8])
            assert size > 1000 or data[12 + size : 16 + size] == masked_crc(record)
            data = data[16 + size :]
            event = read_message(record)
            for summary in event[5]:
                value = read_message(read_message(summary)[1][0])
                content = struct.unpack("<f", value[2][0])[0] if value[2] else read_message(value[4][0])[4][0]
                values[value[1][0].decode()][event[2][0]] = content
    return values


def read_onnx(path):
    """The ops in order, the shapes of the inputs and outputs, and the metadata. Checks that every name is defined."""
    model = read_message(path.read_bytes())
    graph = read_message(model[7][0])
    shapes = {}
    for port in map(read_message, graph[11] + graph[12]):
        shape = read_message(read_message(read_message(port[2][0])[1][0])[2][0])
        shapes[port[1][0].decode()] = [
            dim[1][0] if dim[1] else b"".join(dim[2]).decode() for dim in map(read_message, shape[1])
        ]
    defined = {b"images"} | {read_message(tensor)[8][0] for tensor in graph[5]}
    nodes = [read_message(node) for node in graph[1]]
    for node in nodes:
        assert set(node[1]) <= defined and not set(node[2]) & defined
        defined |= set(node[2])
    assert {name.encode() for name in shapes} <= defined
    metadata = {entry[1][0].decode(): entry[2][0].decode() for entry in map(read_message, model[14])}
    return [node[4][0].decode() for node in nodes], shapes, metadata


def read_safetensors_header(path):
    data = path.read_bytes()
    return json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])
