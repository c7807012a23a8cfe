"""The events that `YOLO.add_callback` takes, and the objects that their callbacks get."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ._arrays import Array
from ._errors import InputError
from ._metrics import Metrics, keyed_scores, path_of

EVENTS = (
    "on_pretrain_routine_start",
    "on_pretrain_routine_end",
    "on_train_start",
    "on_train_epoch_start",
    "on_train_batch_end",
    "on_train_epoch_end",
    "on_model_save",
    "on_fit_epoch_end",
    "on_train_end",
    "teardown",
    "on_val_start",
    "on_val_end",
    "on_predict_start",
    "on_predict_batch_start",
    "on_predict_postprocess_end",
    "on_predict_batch_end",
    "on_predict_end",
    "on_export_start",
    "on_export_end",
)

Callbacks = dict[str, list[Callable[[Any], object]]]


class _Arguments(SimpleNamespace):
    def __setattr__(self, name: str, value: object) -> None:
        raise InputError(f"a callback cannot change {name}; give it to the call instead")


class _Call:
    def __init__(self, arguments: Mapping[str, Any], callbacks: Callbacks) -> None:
        #: The arguments that the call was given, as attributes.
        self.args = _Arguments(**arguments)
        self.callbacks = callbacks

    def run_callbacks(self, *events: str) -> None:
        for event in events:
            for callback in self.callbacks.get(event, ()):
                callback(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "callbacks": {}}


class Validator(_Call):
    """What the callbacks of `val` get."""

    metrics: Metrics | None = None
    save_dir: Path | None = None


class Exporter(_Call):
    """What the callbacks of `export` get."""

    #: The file that was written.
    file: Path | None = None


class Predictor(_Call):
    """What the callbacks of `predict` and `track` get. Each batch is one image."""

    #: The batch's paths, its images, and an empty text for each.
    batch: tuple[list[str], list[Any], list[str]] | None = None
    #: What is yielded for the batch. A callback may replace it.
    results: Iterable[Any] = ()
    save_dir: Path | None = None


class Trainer(_Call):
    """What the callbacks of `train` get. It is filled in from `on_pretrain_routine_end` on."""

    #: Set it to finish the run at the end of this epoch, as if its patience had run out.
    stop = False
    #: The run's folder, its best and its latest weights, and its results.csv.
    save_dir: Path
    best: Path
    last: Path
    csv: Path
    #: Counts from 0. A resumed run begins at `start_epoch`.
    epoch = start_epoch = epochs = 0
    #: The batch in the epoch, from 0, and how many an epoch has.
    batch = batches = batch_size = 0
    #: Such as "box_loss".
    loss_names: tuple[str, ...] = ()
    #: Of the last epoch that was validated, and the highest since this call began.
    fitness: float | None = None
    best_fitness: float | None = None

    def __init__(self, arguments: Mapping[str, Any], callbacks: Callbacks) -> None:
        super().__init__(arguments, callbacks)
        #: The mean of each loss term in this epoch. Losses are read a batch late, so at first it is the last epoch's.
        self.tloss = np.zeros(0).view(Array)
        #: The scores and the "val/box_loss" and so on of the last epoch that was validated.
        self.metrics: dict[str, float] = {}
        #: The learning rates of results.csv, as "lr/pg0" and so on.
        self.lr: dict[str, float] = {}
        #: The scores of the best weights are its `metrics`, from `on_train_end` on.
        self.validator = Validator(arguments, {})
        self._has_saved = False
        self._best_generation: Metrics | None = None

    def label_loss_items(self, loss_items: Iterable[float] | None = None, prefix: str = "train") -> Any:
        """The losses under keys such as "train/box_loss", or without any losses only those keys."""
        keys = [f"{prefix}/{name}" for name in self.loss_names]
        return keys if loss_items is None else {key: float(x) for key, x in zip(keys, loss_items, strict=True)}

    def _take(self, name: str, event: dict[str, Any]) -> bool:
        """Takes an event of api/train_events.h, and returns whether the run should finish."""
        if event.get("loss"):
            # JSON has null for a loss that is not finite.
            self.tloss = np.array([math.nan if x is None else x for x in event["loss"].values()]).view(Array)
        getattr(self, f"_on_{name}")(event)
        return bool(self.stop)

    def _use_folder(self, event: dict[str, Any]) -> None:
        self.save_dir = path_of(event["save_dir"])
        self.best, self.last = (self.save_dir / "weights" / f"{name}.safetensors" for name in ("best", "last"))
        self.csv = self.save_dir / "results.csv"

    def _on_start(self, event: dict[str, Any]) -> None:
        self._use_folder(event)
        self.epoch = self.start_epoch = event["epochs_done"]
        self.epochs, self.batch_size = event["epochs"], event["batch_size"]
        self.loss_names = tuple(f"{name}_loss" for name in event["loss_names"])
        self.tloss = np.zeros(len(self.loss_names)).view(Array)
        self._begun_epoch = 0
        self.run_callbacks("on_pretrain_routine_end", "on_train_start")

    def _on_batch(self, event: dict[str, Any]) -> None:
        self.epoch, self.batch, self.batches = event["epoch"] - 1, event["batch"] - 1, event["batches"]
        # Until an epoch has had a batch, it is not known that the run goes on.
        if self._begun_epoch != event["epoch"]:
            self._begun_epoch = event["epoch"]
            self.run_callbacks("on_train_epoch_start")
        self.run_callbacks("on_train_batch_end")

    def _on_checkpoint(self, event: dict[str, Any]) -> None:
        self._has_saved = True

    def _on_epoch(self, event: dict[str, Any]) -> None:
        self.epoch = event["epoch"] - 1
        row = dict(zip(event["header"].split(","), event["row"].split(","), strict=False))
        self.lr = {f"lr/pg{key[-1]}": float(cell) for key, cell in row.items() if key.startswith("x/lr")}
        if "values" in event:
            losses = {key: float(cell) for key, cell in row.items() if key.startswith("val/")}
            self.metrics = keyed_scores(event["values"]) | losses
            self.fitness = fitness = event["fitness"]
            self.best_fitness = fitness if self.best_fitness is None else max(fitness, self.best_fitness)
        self.run_callbacks("on_train_epoch_end", *["on_model_save"] * self._has_saved, "on_fit_epoch_end")
        self._has_saved = False

    def _on_end(self, event: dict[str, Any]) -> None:
        self.validator.metrics = Metrics(event["scores"])
        self.validator.save_dir = self.save_dir
        self.metrics |= keyed_scores(event["scores"]["values"])
        self.run_callbacks("on_train_end", "teardown")

    def _on_generation(self, event: dict[str, Any]) -> None:
        """A search keeps only the weights of its best generation, so those are what its scores must be of."""
        self._use_folder(event)
        if event["is_best"] and self.validator.metrics is not None:
            self._best_generation = self.validator.metrics
            self._best_generation.save_dir = self.save_dir
        self.validator.metrics, self.validator.save_dir = self._best_generation, self.save_dir
