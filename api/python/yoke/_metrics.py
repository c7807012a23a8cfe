"""The scores of `val` and `train`, from the JSON of api/score_json.h."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._tables import Table

Floats = NDArray[np.float64]

_KEYS = {"map50": "mAP50", "map": "mAP50-95", "top1": "accuracy_top1", "top5": "accuracy_top5"}
_BOX_SCORES = ("precision", "recall", "map50", "map")


def path_of(value: str | list[int]) -> Path:
    """A path that is not UTF-8 comes as a list of its bytes."""
    return Path(os.fsdecode(value.encode() if isinstance(value, str) else bytes(value)))


def keyed_scores(values: list[dict[str, Any]]) -> dict[str, float]:
    """Under Ultralytics' keys, such as "metrics/mAP50(B)"."""
    scores = {}
    for value in values:
        group = value["group"]
        name = value["name"].removeprefix(f"{group}_")
        letter = f"({(group or 'box')[0].upper()})" if name in _BOX_SCORES else ""
        scores[f"metrics/{_KEYS.get(name, name)}{letter}"] = value["value"]
    return scores


class Metric:
    """Precision, recall and average precision, of boxes, masks or keypoints.

    The arrays have an entry for each of the classes `ap_class_index`, which are those that have labels.
    """

    def __init__(self, lists: dict[str, Any], means: dict[str, float], classes: int) -> None:
        self.nc = classes
        self.ap_class_index: NDArray[np.int64] = np.array(lists["classes"], np.int64)
        #: At the confidence with the best mean F1.
        self.p: Floats = np.array(lists["precision"], float)
        self.r: Floats = np.array(lists["recall"], float)
        self.f1: Floats = 2 * self.p * self.r / np.maximum(self.p + self.r, 1e-16)
        #: At the thresholds 0.5, 0.55, ... 0.95.
        self.all_ap: Floats = np.array(lists["aps"], float).reshape(-1, 10)
        self.ap50: Floats = self.all_ap[:, 0]
        self.ap: Floats = self.all_ap.mean(axis=1)
        #: The means over the classes. `map` is also the mean over the thresholds.
        self.mp, self.mr, self.map50, self.map = (means[name] for name in _BOX_SCORES)
        self.map75 = float(self.all_ap[:, 5].mean()) if len(self.all_ap) else 0.0
        #: `ap` for every class. One without labels has `map`.
        self.maps: Floats = np.full(classes, self.map)
        self.maps[self.ap_class_index] = self.ap

    def mean_results(self) -> list[float]:
        """`mp`, `mr`, `map50` and `map`."""
        return [self.mp, self.mr, self.map50, self.map]

    def class_result(self, i: int) -> tuple[float, ...]:
        """The same for the class `ap_class_index[i]`."""
        return tuple(float(values[i]) for values in (self.p, self.r, self.ap50, self.ap))

    def __repr__(self) -> str:
        return f"<Metric: mp {self.mp:.4f}, mr {self.mr:.4f}, map50 {self.map50:.4f}, map {self.map:.4f}>"


class ConfusionMatrix(Table):
    """How often each class was predicted for each true class, at the confidence of `predict`."""

    def __init__(self, counts: list[list[int]], names: list[str]) -> None:
        self._counts, self._names = counts, names

    @property
    def matrix(self) -> Floats:
        """A row for each predicted class. Except for a classifier, the last row and column are the background."""
        matrix = np.zeros((len(self._names), len(self._names)))
        for predicted, true, count in self._counts:
            matrix[predicted, true] = count
        return matrix

    def summary(self, normalize: bool = False, decimals: int = 5) -> list[dict[str, Any]]:
        """A dictionary for each row. With `normalize`, each column sums to 1."""
        matrix = self.matrix
        rows = (matrix / np.maximum(matrix.sum(axis=0), 1) if normalize else matrix).round(decimals).tolist()
        return [
            {"Predicted": name, **dict(zip(self._names, row, strict=True))}
            for name, row in zip(self._names, rows, strict=True)
        ]


class Metrics(Table):
    """A model's scores on one split. It has only the attributes of its task."""

    #: Of the boxes, rotated or not.
    box: Metric
    #: Of the masks.
    seg: Metric
    #: Of the keypoints.
    pose: Metric
    #: A classifier's accuracies.
    top1: float
    top5: float

    def __init__(self, scores: dict[str, Any]) -> None:
        self.task: str = scores["task"]
        self.names: dict[int, str] = dict(enumerate(scores["names"]))
        #: The weighted sum of the scores by which training chooses its best epoch.
        self.fitness: float = scores["fitness"]
        self._scores = keyed_scores(scores["values"])
        #: Every score, under keys such as "metrics/mAP50-95(B)", and "fitness".
        self.results_dict = {**self._scores, "fitness": self.fitness}
        self.keys = list(self._scores)
        #: The folder of the report.
        self.save_dir = path_of(scores["save_dir"])
        #: Milliseconds an image. Reading, NMS and scoring overlap, and all count as "postprocess". All 0 after `train`.
        each = 1000 / max(scores["images"], 1)
        network, rest = scores["network_seconds"] * each, (scores["seconds"] - scores["network_seconds"]) * each
        self.speed = {"preprocess": 0.0, "inference": network, "loss": 0.0, "postprocess": rest}

        values = {value["name"]: value["value"] for value in scores["values"]}
        self._groups: dict[str, Metric] = {}
        for group, lists in scores["groups"].items():
            means = {name: values[name if group == "box" else f"{group}_{name}"] for name in _BOX_SCORES}
            self._groups[group] = Metric(lists, means, len(self.names))
            setattr(self, "seg" if group == "mask" else group, self._groups[group])
        self._labels = scores["groups"].get("box", {}).get("labels", [])
        if "top1" in values:
            self.top1, self.top5 = values["top1"], values["top5"]
        self.confusion_matrix = ConfusionMatrix(
            scores["confusion"], scores["names"] + ["background"] * bool(self._groups)
        )

    @property
    def ap_class_index(self) -> NDArray[np.int64]:
        """The classes that have labels."""
        return self.box.ap_class_index

    @property
    def maps(self) -> Floats:
        """For every class, the sum of the `maps` of boxes, masks and keypoints."""
        return np.asarray(sum(metric.maps for metric in self._groups.values()), float)

    def mean_results(self) -> list[float]:
        """The scores in the order of `keys`."""
        return list(self._scores.values())

    def class_result(self, i: int) -> tuple[float, ...]:
        """The same for the class `ap_class_index[i]`."""
        return tuple(value for metric in self._groups.values() for value in metric.class_result(i))

    def summary(self, normalize: bool = True, decimals: int = 5) -> list[dict[str, Any]]:
        """A dictionary for each class that has labels, or one for a classifier. `normalize` has no effect."""
        if not self._groups:
            return [{"top1_acc": round(self.top1, decimals), "top5_acc": round(self.top5, decimals)}]
        columns = {"mAP50": self.box.ap50, "mAP50-95": self.box.ap}
        for group, metric in self._groups.items():
            title = group.capitalize()
            columns |= {f"{title}-P": metric.p, f"{title}-R": metric.r, f"{title}-F1": metric.f1}
        return [
            {"Class": self.names[number], "Instances": self._labels[i]}
            | {key: round(float(values[i]), decimals) for key, values in columns.items()}
            for i, number in enumerate(self.ap_class_index.tolist())
        ]

    def __repr__(self) -> str:
        return f"<Metrics: {', '.join(f'{key} {value:.4f}' for key, value in self.results_dict.items())}>"
