"""Times PyTorch's training step in one mode, and prints the result as JSON.

The loss is only the objectness term, so PyTorch is spared the label assignment that yoke's step includes.
"""

import argparse
import json
import resource
import statistics
import time
from pathlib import Path

import torch
from peer_model import Network

WARM_UP_STEPS = 2


def measure(options: argparse.Namespace) -> dict[str, float]:
    on_gpu = options.device != "cpu"
    device = torch.device(f"cuda:{options.device}" if on_gpu else "cpu")
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.benchmark = True
    layout = torch.contiguous_format if options.mode == "default" else torch.channels_last
    network = Network(options.cfg).to(device, memory_format=layout)
    forward = torch.compile(network) if options.mode == "compiled" else network
    optimizer = torch.optim.SGD(network.parameters(), lr=1e-4, momentum=0.9, nesterov=True, fused=on_gpu)
    shape = (options.batch_size, 3, options.img, options.img)
    images = torch.randint(256, shape, dtype=torch.uint8, device=device).contiguous(memory_format=layout)
    half = torch.bfloat16 if not on_gpu or torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16

    times = []
    for _ in range(WARM_UP_STEPS + options.steps):
        start = time.perf_counter()
        with torch.autocast(device.type, half, enabled=on_gpu):
            heads = forward(images / 255)
        losses = [torch.nn.functional.softplus(head[:, 4 :: network.logits].float()).mean() for head in heads]
        del heads
        torch.stack(losses).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        if on_gpu:
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)

    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {
        "seconds_per_step": statistics.median(times[WARM_UP_STEPS:]),
        "peak_bytes": torch.cuda.memory_reserved(device) if on_gpu else resident,
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cfg", type=Path, required=True)
    parser.add_argument("--mode", choices=["default", "channels-last", "compiled"], required=True)
    parser.add_argument("--device", required=True)
    for flag in ("--img", "--batch-size", "--threads", "--steps"):
        parser.add_argument(flag, type=int, required=True)
    print(json.dumps(measure(parser.parse_args())))
