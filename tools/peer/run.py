"""Times PyTorch's training step, or its or ONNX Runtime's forward pass, and prints the result as JSON.

The loss is only the objectness term, so PyTorch is spared the label assignment that yoke's step includes.
"""

import argparse
import json
import os
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from network import Network
from package_network import PackageNetwork, is_newer_family

WARM_UP_STEPS = 2
Step = Callable[[], object]


def training_step(network: Network | PackageNetwork, forward: torch.nn.Module, images: torch.Tensor) -> Step:
    on_gpu = images.is_cuda
    optimizer = torch.optim.SGD(network.parameters(), lr=1e-4, momentum=0.9, nesterov=True, fused=on_gpu)
    half = torch.bfloat16 if not on_gpu or torch.cuda.get_device_capability(images.device)[0] >= 8 else torch.float16

    def step() -> None:
        with torch.autocast(images.device.type, half, enabled=on_gpu):
            heads = forward(images / 255)
        losses = [torch.nn.functional.softplus(head[:, 4 :: network.logits].float()).mean() for head in heads]
        del heads
        torch.stack(losses).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def inference_step(forward: torch.nn.Module, images: torch.Tensor) -> Step:
    def step() -> object:
        with torch.inference_mode(), torch.autocast(images.device.type, enabled=images.is_cuda):
            return [head.sigmoid() for head in forward(images / 255)]

    return step


def onnx_step(path: Path, threads: int, images: torch.Tensor) -> Step:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, settings)
    scaled = (images / 255).contiguous().cpu().numpy()
    return lambda: session.run(None, {"images": scaled})


def measure(options: argparse.Namespace) -> dict[str, float]:
    ranks, rank = int(os.environ.get("WORLD_SIZE", "1")), int(os.environ.get("RANK", "0"))
    on_gpu = options.device != "cpu"
    device = torch.device(f"cuda:{options.device.split(',')[rank]}" if on_gpu else "cpu")
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.benchmark = True
    layout = torch.contiguous_format if options.mode == "default" else torch.channels_last
    shape = (options.batch_size // ranks, 3, options.img, options.img)
    images = torch.randint(256, shape, dtype=torch.uint8, device=device).contiguous(memory_format=layout)
    counts = {}
    if options.onnx:
        step = onnx_step(options.onnx, options.threads, images)
    else:
        network = (PackageNetwork if is_newer_family(options.cfg) else Network)(options.cfg)
        counts["parameters"] = sum(parameter.numel() for parameter in network.parameters()) + network.constants
        if options.inference:
            network.fuse()
        forward = network.to(device, memory_format=layout)
        if ranks > 1:
            torch.distributed.init_process_group("nccl" if on_gpu else "gloo")
            forward = torch.nn.parallel.DistributedDataParallel(forward)
        if options.mode == "compiled":
            forward = torch.compile(forward)
        step = inference_step(forward, images) if options.inference else training_step(network, forward, images)

    times = []
    for _ in range(WARM_UP_STEPS + options.steps):
        start = time.perf_counter()
        step()
        if on_gpu:
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    # As for yoke, a GPU's memory includes the CUDA context and the libraries' kernels.
    free, total = torch.cuda.mem_get_info(device) if on_gpu else (0, 0)
    return {
        "seconds_per_step": statistics.median(times[WARM_UP_STEPS:]),
        "peak_bytes": total - free if on_gpu else resident,
        **counts,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cfg", type=Path, required=True)
    parser.add_argument("--mode", choices=["default", "channels-last", "compiled"], default="default")
    parser.add_argument("--inference", action="store_true")
    parser.add_argument("--onnx", type=Path, help="run this file in ONNX Runtime instead")
    parser.add_argument("--device", required=True)
    for flag in ("--img", "--batch-size", "--threads", "--steps"):
        parser.add_argument(flag, type=int, required=True)
    result = measure(parser.parse_args())
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(result))
