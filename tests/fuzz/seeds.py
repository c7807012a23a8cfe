"""Writes the first inputs for readers.cpp. Usage: YOKE=build/yoke python3 seeds.py FOLDER"""

import base64
import json
import pickle
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "cli"))
import pictures
from test_commands import TRAINED, YOKE
from weight_files import CFG, Call, state_dict, torch_save, whole_model

COLOURS = [[(40 * x, 60 * y, 7) for x in range(5)] for y in range(4)]
EXIF = b"Exif\0\0MM\0*" + struct.pack(">IH2HI2HI", 8, 1, 0x112, 3, 1, 6, 0, 0)


def safetensors():
    header = json.dumps({"__metadata__": {"a": "b"}, "t": {"dtype": "F32", "shape": [2, 1], "data_offsets": [0, 8]}})
    return struct.pack("<Q", len(header)) + header.encode() + bytes(8)


def coco():
    box = {"id": 1, "image_id": 1, "category_id": 3, "bbox": [2, 3.5, 20, 10], "area": 200.0, "iscrowd": 0}
    polygon = {"id": 2, "image_id": "1", "category_id": 3, "segmentation": [[1, 1, 9, 1, 9, 8], [2, 2, 4, 2, 4, 5]]}
    image = {"id": 1, "file_name": "a.jpg", "width": 64, "height": 48}
    masks = [{**box, "segmentation": {"size": [48, 64], "counts": counts}} for counts in ([100, 20, 2952], "T3d0Xl2")]
    return json.dumps(
        {"images": [image], "annotations": [box, polygon, *masks], "categories": [{"id": 3, "name": "cat"}]}
    )


def labelme():
    mask = base64.b64encode(pictures.png(COLOURS)).decode()
    shapes = [{"shape_type": kind, "points": [[2, 3], [6, 6.5]], "mask": mask} for kind in ("mask", "circle")]
    shapes += [{"points": [[x, 1], [9, 1], [9, 8]], "group_id": 1} for x in (1, 20)]
    shapes = [{"label": "cat", **shape} for shape in shapes]
    return json.dumps({"shapes": shapes, "imagePath": "a.jpg", "imageData": "AAAA", "imageWidth": 64})


def bmp(bits, compression, table, rows):
    info = struct.pack("<I2i2HI20x", 40, 6, 2, 1, bits, compression)
    return b"BM" + struct.pack("<8xI", 54 + len(table)) + info + table + rows


def tiff(bits, samples, is_tiled):
    """Of 5x4 pixels, in one block."""
    width, height = (16, 16) if is_tiled else (5, 4)
    block = zlib.compress(bytes(height * ((width * samples * bits + 7) // 8)))
    tags = {256: 5, 257: 4, 258: bits, 259: 8, 262: 1 if samples == 1 else 2, 274: 6, 277: samples, 284: 1}
    tags |= {322: 16, 323: 16, 324: 8, 325: len(block)} if is_tiled else {273: 8, 278: 4, 279: len(block)}
    entries = b"".join(struct.pack("<2H2I", tag, 4, 1, value) for tag, value in sorted(tags.items()))
    return b"II*\0" + struct.pack("<I", 8 + len(block)) + block + struct.pack("<H", len(tags)) + entries + bytes(4)


def written_by_yoke():
    """`yoke detect` saves each source in the format of its extension."""
    with tempfile.TemporaryDirectory() as folder:
        names = ["a.jpg", "b.bmp", "c.tif", "d.webp", "e.jp2", "f.ppm"]
        for name in names:
            Path(folder, name).write_bytes(pictures.png(COLOURS))
        command = [YOKE, "detect", "--weights", TRAINED, "--source", *names, "--output", "out", "--device", "cpu"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return [Path(folder, "out", name).read_bytes() for name in names]


def images():
    jpeg, *others = written_by_yoke()
    return [
        jpeg[:2] + b"\xff\xe1" + struct.pack(">H", 2 + len(EXIF)) + EXIF + jpeg[2:],
        *others,
        b"RIFF\0\0\0\0WEBPEXIF" + struct.pack("<I", len(EXIF)) + EXIF,
        pictures.png(COLOURS, orientation=6),
        pictures.png(COLOURS, depth=16),
        bmp(8, 1, bytes(range(16)), b"\3\1\0\3\2\3\1\0\0\0\0\2\2\0\4\2\0\1"),
        bmp(4, 2, bytes(range(16)), b"\3\x12\0\3\x31\x20\0\0\6\x11\0\1"),
        bmp(1, 0, bytes(range(8)), bytes(8)),
        bmp(16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), bytes(range(24))),
        *(tiff(bits, samples, is_tiled) for bits in (8, 12, 16) for samples in (1, 3) for is_tiled in (False, True)),
        b"P1 3 2 010 101",
        b"P2\n# note\n2 2 1000\n1 2 3 999\n",
        b"P4 9 1 \xaa\x80",
        b"P5 2 1 65535 \1\2\3\4",
    ]


SEEDS = {
    "pytorch": [
        torch_save({"model": whole_model(state_dict())}, legacy=True),
        torch_save(state_dict(), legacy=True, protocol=4),
        torch_save({"ema": whole_model(state_dict())}),
    ],
    "pickle": [pickle.dumps([{1: 2.5}, {"a"}, b"b", 2**70, Call(dict)], protocol) for protocol in (2, 5)],
    "cfg": [CFG, CFG.replace("[shortcut]", "[upsample]\n[maxpool]\nstride=2\n[avgpool]\n[scale_channels]")],
    "safetensors": [safetensors()],
    "output-record": ["\nrun 12ab\nfile 0123456789abcdef,best weights/a b.txt\nfile 00, .yoke-output"],
    "yolo": [
        "0 0.5 0.5 0.2 0.1 0.9\r\n1 .1 .1 .9 .1 .5 .8\n",
        '"1";"0,5";0,5;0,2;1e-1',
        "0 1 1 1 1".encode("utf-16"),
        "gsd:0.1\n2 3 30 4.5 28 20 -1 19 cat 1\n",
        "0 .5 .5 .2 .1 .4 .5 2 0 0 0\n1 .5 .5 .2 .1 .4 .5 1 .6 .5 0.3 0.9\n\t",
        "0 .5 .5 .2 .1 .4 .5 -1 -1\n \t",
    ],
    "voc": [
        "<annotation><size><width>64</width><height>48</height></size><object><name>cat</name><difficult>1</difficult>"
        "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30.5</xmax><ymax>40</ymax></bndbox></object></annotation>",
        "<annotation><object><type>robndbox</type><name>cat</name><robndbox><cx>30</cx><cy>20</cy><w>9.5</w><h>14</h>"
        "<angle>2.1</angle></robndbox></object></annotation>",
    ],
    "coco": [coco(), coco().replace('"iscrowd": 0', '"keypoints": [3, 4, 2, 0, 0, 0]') + "\t"],
    "video": [
        pictures.avi([b"frame"]),
        pictures.mov([b"frame"]),
        b"\x1a\x45\xdf\xa3\x80\x18\x53\x80\x67\xff\x1f\x43\xb6\x75\x83\xe7\x81\0",
        b"FLV\1\1\0\0\0\x09\0\0\0\0\x09\0\0\1" + bytes(12),
        b"\x30\x26\xb2\x75" + bytes(12) + struct.pack("<Q16xQ", 24, 24),
        (b"G" + bytes(187)) * 4,
    ],
    "image": images(),
    "keywords": [
        "detect\ntrain\nimgsz\n=\n[32,\n64],\nname='a b'\n--img\n1\n2\ndevice=0,\n1\nresume\nclasses=('a,b', 2)"
    ],
    "settings": [
        "epochs: 3\nsave_dir: a\nexist_ok: no\nrect: no\nkeras: no\npretrained: false\ndata: a\\b\nfreeze: [1]",
        "weights: a.pt\ncfg: ''\nhyp: {lr0: 0.1}\nfreeze: [2]\ntotal_batch_size: 8",
    ],
    "labelme": [labelme(), labelme() + " "],
    "cvat": [
        '<annotations><image name="a.jpg" width="64" height="48"><polygon label="cat" points="1,1;9,1;9,8"/>'
        '<mask label="dog" rle="1, 4, 1" left="2" top="3" width="3" height="2"/>'
        '<ellipse label="cat" cx="9" cy="9" rx="4" ry="2" rotation="30"/></image></annotations>',
        '<annotations><meta><stop_frame>5</stop_frame></meta><track label="cat">'
        '<box frame="0" xtl="1" ytl="2" xbr="9" ybr="8"/><box frame="3" xtl="4" ytl="2" xbr="9" ybr="8" rotation="9"/>'
        "</track></annotations>",
    ],
    "darknet-data": ["classes = 2 # two\ntrain=data/it's.txt\r\n;note\nvalid = \nbackup = b/"],
    "tracker": ["tracker_type: bytetrack\ntrack_buffer: 30\nmatch_thresh: 0.8\nfuse_score: True"],
    "defined-blocks": [
        " A:\n  args: c2, n, k=(3, 5), act=nn.ReLU(), m=B\n"
        "  let: {h: 'max(int(c2 * 5e-1), 2) ** 1 % 7'}\n  layers:\n"
        "   a: [x, n, Conv, [h + i, 'k[-1]', 1, None, 1, 1, act if c1 >= 2 and not h is None else False]]\n"
        "   b.0: [[a.*, -2], 1, Concat, []]\n   c: [[-1, x], a.channels != c1, m, [-c1 // -2]]\n"
        " B: {args: [c], widths: [c], inputs: [p, q], layers: [[p, 1, Slice, [0, c]], [0, 1, Scale, [1, [1]]]]}"
    ],
    # A last byte of 2 asks for three channels.
    "stack": [
        seed + b"\2"
        for seed in (
            pictures.npy(COLOURS),
            pictures.npy(COLOURS, "f", channels_first=True),
            pictures.tiff_pages([(COLOURS, "f")], ">", {274: 7, 42113: b"-1"}),
            pictures.tiff_pages([([[pixel[:1] for pixel in row] for row in COLOURS], code) for code in "BHd"]),
            pictures.tiff_pages([([[(value,) for value in pixel] for pixel in row], "H") for row in COLOURS]),
            pictures.png(COLOURS, depth=16),
            *(tiff(bits, 3, is_tiled) for bits in (8, 12) for is_tiled in (False, True)),
        )
    ],
    "class-rules": ["rename: {cat: dog, Dog: cat, fox: cat}\nignore: [a]\ndrop: others", "ignore: cat\ndrop: [b, dog]"],
}

for parser, (name, seeds) in enumerate(SEEDS.items()):
    for index, seed in enumerate(seeds):
        contents = seed.encode() if isinstance(seed, str) else seed
        Path(sys.argv[1], f"seed-{name}-{index}").write_bytes(bytes([parser]) + contents)
