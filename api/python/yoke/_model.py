"""The class YOLO."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, Literal, overload

from . import _core
from ._callbacks import EVENTS, Callbacks, Exporter, Predictor, Trainer, Validator
from ._errors import InputError
from ._inputs import keywords, sources
from ._metrics import Metrics
from ._results import Results, results_of
from ._running import Console, Send, run_watched

File = str | os.PathLike[str]
Stream = Generator[Results, None, None]


#: Above this, a list of results warns of its memory.
_MANY_BYTES = 2 << 30


def _listed(results: Stream) -> list[Results]:
    listed, held = [], 0
    with contextlib.closing(results):
        for result in results:
            listed.append(result)
            # A callback may have put anything in a result's place.
            before, held = held, held + (result.orig_img.nbytes if isinstance(result, Results) else 0)
            if before <= _MANY_BYTES < held:
                Console().say(
                    "Warning: the results hold 2 GiB of images so far. With stream=True, they hold only a few."
                )
    return listed


class YOLO:
    """A model to train, score, run and export.

        model = YOLO("yolo11n.pt")
        model.train(data="data.yaml", epochs=50)
        for result in model("photo.jpg"):
            print(result.boxes.xyxy, result.boxes.cls)

    The methods take the keys of `yoke MODE key=value`, which are Ultralytics' and yoke's own flags. A mistake raises
    `InputError` with the command's message. They print the command's log on standard error, or with `verbose=False`
    only its warnings. Several threads may use one model at once.

    Args:
        model: Weights (.safetensors, .pt), a model file (.yaml, .cfg) or a built-in model such as "yolo11n". The
            last two have no weights until they are trained. Nothing is downloaded.
        task: If given, it is checked against the model's own.
        verbose: Whether to print the table of `info`.
        dialect: The family of a model file, such as "yolov7". By default it is told from the file.
    """

    #: Such as "detect", "segment", "pose", "obb" or "classify".
    task: str
    #: The name of each class number.
    names: dict[int, str]
    #: The file of the weights, if there are any.
    ckpt_path: str | None

    def __init__(
        self, model: File, task: str | None = None, verbose: bool = False, *, dialect: str | None = None
    ) -> None:
        #: Arguments for every later call, such as `overrides["device"] = "cpu"`.
        self.overrides: dict[str, Any] = {}
        self.callbacks: Callbacks = {}
        #: Of the last `train` or `val`.
        self.metrics: Metrics | None = None
        #: Of the last `train`, and of the last `predict` or `track`.
        self.trainer: Trainer | None = None
        self.predictor: Predictor | None = None
        self._open({"model": model} | ({"dialect": dialect} if dialect else {}))
        if task is not None and task != self.task:
            Console().say(f"Warning: {model} is a model for the task {self.task}, so that is used instead of {task}.")
        if verbose:
            self.info()

    def _open(self, source: dict[str, Any]) -> None:
        console = Console()
        try:
            native = _core.Yolo(keywords(source), console.mailbox)
        finally:
            console.flush()
        self._native, self._source = native, source
        self.task, self.names, self.ckpt_path = native.task(), dict(enumerate(native.names())), native.weights() or None

    def _prepare(self, given: dict[str, Any]) -> tuple[dict[str, Any], Console]:
        arguments = self.overrides | given
        return arguments, Console(arguments.get("verbose") in (None, True))

    def load(self, weights: File) -> YOLO:
        """Has `train` start from these weights, as far as they fit the model. It also loads Darknet's .weights."""
        self._open(self._source | {"pretrained": weights})
        return self

    def train(self, **kwargs: Any) -> Metrics | None:
        """Trains as `yoke train` does. The run's best weights then become the model's.

        On Ctrl-C, or if a callback raises, the run is saved for `resume=True` before the exception goes on.

        Args:
            **kwargs: Such as data, epochs, imgsz, batch, device, lr0, project, name and resume.

        Returns:
            The scores of the best weights. Under a launcher such as torchrun, only rank 0 has them.
        """
        import json

        arguments, console = self._prepare(kwargs)
        self.trainer = trainer = Trainer(arguments, self.callbacks)
        trainer.run_callbacks("on_pretrain_routine_start")
        words, ranks = run_watched(lambda _: self._native.train_command(keywords(arguments), console.mailbox), console)

        def on_event(line: str) -> bool:
            event = json.loads(line)
            return trainer._take(event["event"], event)

        def work(send: Send) -> str:
            return _core.train(words, console.mailbox, send)

        if ranks > 1:
            from ._ranks import train_on_ranks

            train_on_ranks(words, ranks, on_event, console.say)
            weights = str(trainer.best)
        else:
            weights = run_watched(work, console, on_event)
        self._open({"model": weights})
        self.metrics = trainer.validator.metrics
        return self.metrics

    def val(self, **kwargs: Any) -> Metrics:
        """Scores the weights as `yoke val` does.

        Args:
            **kwargs: Such as data, split, imgsz, conf, iou and save_json. Without data, it is that of the run that
                the weights lie in.
        """
        import json

        arguments, console = self._prepare(kwargs)
        validator = Validator(arguments, self.callbacks)
        validator.run_callbacks("on_val_start")
        scores = run_watched(lambda _: self._native.val(keywords(arguments), console.mailbox), console)
        self.metrics = validator.metrics = metrics = Metrics(json.loads(scores))
        validator.save_dir = metrics.save_dir
        validator.run_callbacks("on_val_end")
        return metrics

    @overload
    def predict(self, source: Any = None, stream: Literal[False] = False, **kwargs: Any) -> list[Results]: ...
    @overload
    def predict(self, source: Any = None, *, stream: Literal[True], **kwargs: Any) -> Stream: ...
    @overload
    def predict(self, source: Any = None, stream: bool = False, **kwargs: Any) -> list[Results] | Stream: ...
    def predict(self, source: Any = None, stream: bool = False, **kwargs: Any) -> list[Results] | Stream:
        """Finds what `yoke predict` finds. It saves nothing unless it is asked to.

        Args:
            source: An image, a video, a folder, a glob, a .txt list, a stream's address or a camera's number; a
                NumPy array of uint8 in BGR; a PIL image; a PyTorch tensor in RGB; or a list of those. A model that was
                trained with `channels` takes arrays of (height, width, channels), with the values of its files.
            stream: Whether to yield each result as it is found. A list holds every frame of a video in memory.
            **kwargs: Such as conf, iou, imgsz, classes, max_det, device, save, save_txt and retina_masks.

        Returns:
            A result for each image and frame.
        """
        results = self._results(self._native.predict, source, kwargs)
        return results if stream else _listed(results)

    __call__ = predict

    @overload
    def track(
        self, source: Any = None, stream: Literal[False] = False, persist: bool = False, **kwargs: Any
    ) -> list[Results]: ...
    @overload
    def track(self, source: Any = None, *, stream: Literal[True], persist: bool = False, **kwargs: Any) -> Stream: ...
    @overload
    def track(
        self, source: Any = None, stream: bool = False, persist: bool = False, **kwargs: Any
    ) -> list[Results] | Stream: ...
    def track(
        self, source: Any = None, stream: bool = False, persist: bool = False, **kwargs: Any
    ) -> list[Results] | Stream:
        """Predicts as `yoke track` does. Each object gets an identity in `boxes.id`, which it keeps across frames.

        Args:
            source: As for `predict`.
            stream: As for `predict`.
            persist: Whether the tracks go on from those of the last call, for a video that is given frame by frame.
            **kwargs: Those of `predict`, and such as tracker, track_buffer and save_mot.
        """
        results = self._results(self._native.track, source, kwargs | ({"persist": True} if persist else {}))
        return results if stream else _listed(results)

    def _results(self, start: Callable[..., _core.ResultStream], source: Any, given: dict[str, Any]) -> Stream:
        """Reports a mistake at once, though the results come only as they are asked for."""
        arguments, console = self._prepare(given)
        inputs = sources(source)
        try:
            stream = start(inputs, keywords(arguments), console.mailbox)
        finally:
            console.flush()
        names, folder = self.names, stream.folder() or None
        self.predictor = predictor = Predictor(arguments, self.callbacks)
        predictor.save_dir = Path(folder) if folder else None

        def results() -> Stream:
            try:
                predictor.run_callbacks("on_predict_start")
                while not stream.is_done():
                    group = stream.next()
                    console.flush()
                    for found in group:
                        _, _, position, decoded, _, _ = found
                        image = inputs[position][1] if decoded is None else decoded
                        assert image is not None
                        result = results_of(found, image, names, folder)
                        predictor.batch = [result.path], [image], [""]
                        predictor.run_callbacks("on_predict_batch_start")
                        predictor.results = [result]
                        predictor.run_callbacks("on_predict_postprocess_end", "on_predict_batch_end")
                        yield from predictor.results
                predictor.run_callbacks("on_predict_end")
            finally:
                try:
                    stream.close()
                finally:
                    console.flush()

        return results()

    def export(self, **kwargs: Any) -> str:
        """Writes the weights as `yoke export` does, and returns the file's path.

        Args:
            **kwargs: Such as format ("onnx", which is the default, "pt" or "safetensors"), imgsz, dynamic, half, nms
                and output. Without output, the file lies beside the weights.
        """
        arguments, console = self._prepare(kwargs)
        exporter = Exporter(arguments, self.callbacks)
        exporter.run_callbacks("on_export_start")
        file = run_watched(lambda _: self._native.export(keywords(arguments), console.mailbox), console)
        exporter.file = Path(file)
        exporter.run_callbacks("on_export_end")
        return file

    def save(self, filename: File = "saved_model.pt") -> None:
        """Writes the weights as a .pt file, which yoke and the family's own package both load."""
        self.export(output=filename, verbose=False)

    def info(self, detailed: bool = False, verbose: bool = True, imgsz: int = 640) -> tuple[int, int, int, float]:
        """Prints the table of `yoke info`, which is always detailed.

        Returns:
            The numbers of layers, of parameters and of trainable parameters, and the GFLOP at this size.
        """
        import json

        console = Console(verbose)
        facts = json.loads(run_watched(lambda _: self._native.info(imgsz, console.mailbox), console))
        return len(facts["layers"]), facts["parameters"], facts["parameters"], facts["gflops"]

    def add_callback(self, event: str, func: Callable[[Any], object]) -> None:
        """Has `func` called at an event such as "on_fit_epoch_end", on the thread that called the model.

        It gets a `Trainer`, a `Validator`, a `Predictor` or an `Exporter`.
        """
        if event not in EVENTS:
            raise InputError(f"yoke has no event {event}; it has {', '.join(EVENTS)}")
        if not callable(func):
            raise InputError(f"the callback for {event} must be a function, not {type(func).__name__}")
        self.callbacks.setdefault(event, []).append(func)

    def clear_callback(self, event: str) -> None:
        """Removes the callbacks of one event."""
        self.callbacks.pop(event, None)

    def reset_callbacks(self) -> None:
        """Removes all callbacks."""
        self.callbacks.clear()

    def to(self, device: Any) -> YOLO:
        """Has later calls work on this device, such as "cpu", 0 or "cuda:1"."""
        self.overrides["device"] = device
        return self

    def cpu(self) -> YOLO:
        """The same as `to("cpu")`."""
        return self.to("cpu")

    def cuda(self, device: int = 0) -> YOLO:
        """The same as `to(device)`."""
        return self.to(device)

    def fuse(self) -> YOLO:
        """Does nothing, since prediction always folds the batch norms."""
        return self

    def eval(self) -> YOLO:
        """Does nothing, since only `train` runs the model in training mode."""
        return self

    def __repr__(self) -> str:
        return f"<YOLO {os.fspath(self._source['model'])!r}: {self.task}, {len(self.names)} classes>"

    def __getstate__(self) -> dict[str, Any]:
        """A copy reads the files again."""
        return {name: value for name, value in vars(self).items() if name != "_native"} | {"predictor": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._open(state["_source"])
        vars(self).update(state)
