"""Each block of the library has the values and gradients of its paper's formulas in PyTorch. Skipped without torch."""

import json
import struct
import sys
import unittest

from export_models import WithRandomWeights
from library_model import LAYERS, LIBRARY_MODEL

try:
    import torch
    from torch.nn import functional as F
except ImportError as error:
    print(f"Skipped: {error}; see docs/development.md.")
    sys.exit(77)


def read_tensors(path):
    data = bytearray(path.read_bytes())
    (length,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + length])
    header.pop("__metadata__", None)
    return {
        name: torch.frombuffer(data[8 + length :][slice(*entry["data_offsets"])], dtype=torch.float32)
        .reshape(entry["shape"])
        .double()
        for name, entry in header.items()
        if entry["dtype"] == "F32"
    }


class Weights:
    """The tensors under one path, and PyTorch's layers on them."""

    def __init__(self, tensors, path):
        self.tensors, self.path = tensors, path

    def __truediv__(self, child):
        return Weights(self.tensors, f"{self.path}.{child}")

    def __getattr__(self, name):
        return self.tensors.get(f"{self.path}.{name}")

    def conv2d(self, x, stride=1):
        groups = x.shape[1] // self.weight.shape[1]
        return F.conv2d(x, self.weight, self.bias, stride, [side // 2 for side in self.weight.shape[2:]], 1, groups)

    def norm(self, x):
        return F.batch_norm(x, None, None, self.weight, self.bias, True, eps=1e-3)

    def conv_norm(self, x, stride=1):
        return (self / "bn").norm((self / "conv").conv2d(x, stride))

    def linear(self, tokens):
        return F.linear(tokens, self.weight, self.bias)

    def layer_norm(self, tokens):
        return F.layer_norm(tokens, self.weight.shape, self.weight, self.bias)


def on_tokens(function, x):
    return function(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def pooled(x):
    return x.mean((2, 3), keepdim=True)


def shuffled(x, groups):
    return x.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2)


def strips(x):
    return torch.cat([x.mean(3, keepdim=True), x.mean(2, keepdim=True).transpose(2, 3)], 2)


def coordinate_attention(w, x):
    down, across = F.hardswish((w / "bn1").norm((w / "conv1").conv2d(strips(x)))).split(x.shape[2:], 2)
    return x * (w / "conv_h").conv2d(down).sigmoid() * (w / "conv_w").conv2d(across.transpose(2, 3)).sigmoid()


def rep_vgg(w, x, stride):
    total = (w / "rbr_dense").conv_norm(x, stride) + (w / "rbr_1x1").conv_norm(x, stride)
    return (total + (w / "rbr_identity").norm(x) if stride == 1 else total).relu()


def ema(w, x, groups):
    part = x.reshape(len(x) * groups, -1, *x.shape[2:])
    down, across = (w / "conv1x1").conv2d(strips(part)).sigmoid().split(x.shape[2:], 2)
    first = F.instance_norm(part * down * across.transpose(2, 3), weight=(w / "gn").weight, bias=(w / "gn").bias)
    second = (w / "conv3x3").conv2d(part)
    logits = sum(pooled(a).flatten(1).softmax(1)[:, None] @ b.flatten(2) for a, b in ((first, second), (second, first)))
    return (part * logits.unflatten(2, x.shape[2:]).sigmoid()).reshape(x.shape)


def eca(w, x):
    return x * F.conv1d(x.mean((2, 3))[:, None], (w / "conv").weight, padding="same").sigmoid()[:, 0, :, None, None]


def simam(x, regulariser):
    energy = (x - pooled(x)) ** 2 / (4 * (x.var((2, 3), keepdim=True) + regulariser)) + 0.5
    return x * energy.sigmoid()


def shuffle_attention(w, x, groups):
    first, second = x.reshape(len(x) * groups, -1, *x.shape[2:]).chunk(2, 1)
    normal = F.instance_norm(second, weight=(w / "gn").weight, bias=(w / "gn").bias)
    gated = [first * (w.cweight * pooled(first) + w.cbias).sigmoid(), second * (w.sweight * normal + w.sbias).sigmoid()]
    return shuffled(torch.cat(gated, 1).reshape(x.shape), 2)


def gam(w, x, groups):
    x = x * on_tokens(lambda tokens: (w / "fc2").linear((w / "fc1").linear(tokens).relu()), x).sigmoid()
    return x * shuffled((w / "cv2").conv_norm((w / "cv1").conv_norm(x).relu()).sigmoid(), groups)


def partial_conv(w, x):
    quarter = x.shape[1] // 4
    return torch.cat([(w / "partial_conv3").conv2d(x[:, :quarter]), x[:, quarter:]], 1)


def fasternet(w, x):
    x = F.silu((w / "adjust_channel").conv_norm(x))
    return x + (w / "mlp.1").conv2d(F.silu((w / "mlp.0").conv_norm(partial_conv(w / "spatial_mixing", x))))


def mobilenet(w, x):
    y = F.hardswish((w / "depthwise").conv_norm(F.hardswish((w / "expand").conv_norm(x))))
    gate = on_tokens(lambda tokens: (w / "se.fc2").linear((w / "se.fc1").linear(tokens).relu()), pooled(y))
    return x + (w / "project").conv_norm(y * F.hardsigmoid(gate))


def window_attention(w, x, heads, size, shift):
    _, height, width, _ = x.shape
    x = F.pad(x, (0, 0, 0, -width % size, 0, -height % size))
    rows, columns = torch.meshgrid(torch.arange(x.shape[1]), torch.arange(x.shape[2]), indexing="ij")
    # All pixels at once. The windows start at `shift`, and the margin before that forms windows of its own.
    down, across = (rows.flatten(), columns.flatten())
    same = [(axis[:, None] - shift) // size == (axis[None] - shift) // size for axis in (down, across)]
    offsets = [(axis[:, None] - axis[None]).clamp(1 - size, size - 1) + size - 1 for axis in (down, across)]
    bias = w.relative_position_bias_table[offsets[0] * (2 * size - 1) + offsets[1]].permute(2, 0, 1)
    parts = [
        (w / name).linear(x.flatten(1, 2)).unflatten(2, (heads, -1)).transpose(1, 2)
        for name in ("query", "key", "value")
    ]
    mixed = F.scaled_dot_product_attention(*parts, bias.masked_fill(~(same[0] & same[1]), -torch.inf))
    return (w / "proj").linear(mixed.transpose(1, 2).reshape(x.shape))[:, :height, :width]


def swin(w, x, heads, size):
    x = F.silu((w / "conv").conv_norm(x)).permute(0, 2, 3, 1)
    for index, shift in enumerate((0, size // 2)):
        layer = w / "layers" / index
        x = x + window_attention(layer / "attn", (layer / "norm1").layer_norm(x), heads, size, shift)
        x = x + (layer / "mlp.fc2").linear(F.gelu((layer / "mlp.fc1").linear((layer / "norm2").layer_norm(x))))
    return x.permute(0, 3, 1, 2)


def shufflenet(w, x, stride):
    def unit(branch, index, x, stride=1):
        return (w / branch / (index + 1)).norm((w / branch / index).conv2d(x, stride))

    left, right = x.chunk(2, 1) if stride == 1 else (unit("branch1", 2, unit("branch1", 0, x, 2)).relu(), x)
    right = unit("branch2", 5, unit("branch2", 3, unit("branch2", 0, right).relu(), stride)).relu()
    return shuffled(torch.cat([left, right], 1), 2)


def spd_conv(w, x):
    return F.silu((w / "conv").conv_norm(torch.cat([x[..., i::2, j::2] for j in (0, 1) for i in (0, 1)], 1)))


def weighed(w, inputs):
    return [share * x for share, x in zip(w.w.relu() / (w.w.relu().sum() + 1e-4), inputs, strict=True)]


# One for each of LAYERS.
FORMULAS = [
    lambda w, x: F.hardswish(w.conv_norm(x, 2)),
    coordinate_attention,
    lambda w, x: rep_vgg(w, x, 1),
    lambda w, x: rep_vgg(w, x, 2),
    lambda w, x: ema(w, x, 4),
    eca,
    lambda w, x: simam(x, 0.001),
    lambda w, x: shuffle_attention(w, x, 4),
    lambda w, x: gam(w, x, 1),
    lambda w, x: gam(w, x, 2),
    partial_conv,
    fasternet,
    mobilenet,
    lambda w, x: swin(w, x, 2, 5),
    lambda w, x: on_tokens(w.layer_norm, x),
    lambda w, x: shufflenet(w, x, 1),
    lambda w, x: shufflenet(w, x, 2),
    lambda w, x: F.group_norm(x, 4, w.weight, w.bias),
    lambda w, x: F.conv_transpose2d(x, w.weight, w.bias, 2, (1, 2), 1),
    lambda w, x: (w / "project").conv_norm((w / "depthwise").conv_norm(x, 2).relu()),
    lambda w, x: F.conv_transpose2d(x, w.weight, w.bias, 2, 1, groups=32),
    spd_conv,
    lambda w, x: F.silu((w / "bn").norm(F.conv_transpose2d(x, (w / "conv_transpose").weight, stride=2))),
    lambda w, x: F.interpolate(x, scale_factor=2, mode="bilinear"),
    lambda w, *inputs: (w / "conv").conv2d(F.silu(sum(weighed(w, inputs)))),
    lambda w, *inputs: torch.cat(weighed(w, inputs), 1),
    lambda w, x: F.gelu(w.conv_norm(x)),
    lambda w, x: F.silu(w.conv_norm(x)),
    lambda w, x: w.conv2d(x),
    lambda w, x: x,
    lambda w, *inputs: sum(weighed(w, inputs)),
]


class BlocksInPytorch(WithRandomWeights):
    def assert_close(self, actual, expected, name, floor=0.0):
        self.assertEqual(actual.shape, expected.shape, name)
        self.assertLess((actual - expected).norm().item(), 2e-4 * max(expected.norm().item(), floor), name)

    def test_each_layer_and_the_gradients_of_its_weights(self):
        flags = self.random_weights(LIBRARY_MODEL)
        names = " ".join(f"model.{index} gradient/model.{index}" for index in range(len(LAYERS)))
        self.result(f"dump images {names} gradient/model.*.* {flags} --data shapes/data.yaml --img 48 --device cpu")
        dumped = read_tensors(self.folder / "dump.safetensors")
        state = {name: one.requires_grad_() for name, one in read_tensors(self.folder / "random.safetensors").items()}
        for index, (layer, formula) in enumerate(zip(LAYERS, FORMULAS, strict=True)):
            with self.subTest(layer):
                sources = json.JSONDecoder().raw_decode(layer)[0]
                sources = [
                    one % index if index else -1 for one in (sources if isinstance(sources, list) else [sources])
                ]
                inputs = [dumped[f"model.{one}" if one >= 0 else "images"] for one in sources]
                output = formula(Weights(state, f"model.{index}"), *inputs)
                self.assert_close(dumped[f"model.{index}"], output, "the output")
                if not output.requires_grad:
                    continue
                output.backward(dumped[f"gradient/model.{index}"])
                own = {name: one for name, one in state.items() if name.startswith(f"model.{index}.")}
                gradients = {name: one.grad for name, one in own.items() if "running" not in name}
                # A gradient that should vanish, such as that of a bias before a batch norm, is only rounding.
                floor = 0.01 * max(gradient.norm().item() for gradient in gradients.values())
                for name, gradient in gradients.items():
                    self.assert_close(dumped[f"gradient/{name}"], gradient, name, floor)


if __name__ == "__main__":
    unittest.main()
