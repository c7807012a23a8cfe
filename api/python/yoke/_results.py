"""What was found in one image."""

from __future__ import annotations

import copy
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import OBB, Boxes, Keypoints, Masks, OnHost, Probs
from ._errors import InputError
from ._inputs import Pixels, pixels
from ._tables import Table

_PARTS = ("boxes", "obb", "masks", "keypoints", "probs")


class Results(Table, OnHost):
    """What was found in one image, or in one frame of a video. The parts that the model's task lacks are None.

    Indexing gives a result with fewer objects, as in `result[result.boxes.conf > 0.5]`.
    """

    boxes: Boxes | None = None
    masks: Masks | None = None
    keypoints: Keypoints | None = None
    obb: OBB | None = None
    probs: Probs | None = None
    #: The frame's number in its video, from 1. It is 0 for an image.
    frame: int = 0
    #: Where `predict` has saved files, if it has.
    save_dir: str | None = None
    #: The task of the model that found them, and the parts that it gave.
    _task: _core.Task | None = None
    _own_parts: frozenset[str] = frozenset()

    def __init__(
        self,
        orig_img: Pixels,
        path: str,
        names: dict[int, str],
        boxes: ArrayLike | None = None,
        masks: ArrayLike | None = None,
        probs: ArrayLike | None = None,
        keypoints: ArrayLike | None = None,
        obb: ArrayLike | None = None,
        speed: dict[str, float] | None = None,
    ) -> None:
        #: The image, in BGR. An array that was passed to `predict` is not copied.
        self.orig_img = orig_img
        #: Its height and width.
        self.orig_shape: tuple[int, int] = (orig_img.shape[0], orig_img.shape[1])
        self.path = path
        #: The name of each class number.
        self.names = names
        #: The milliseconds of "preprocess", "inference" and "postprocess".
        self.speed = speed or {}
        self.update(boxes, masks, probs, obb, keypoints)

    def update(
        self,
        boxes: ArrayLike | None = None,
        masks: ArrayLike | None = None,
        probs: ArrayLike | None = None,
        obb: ArrayLike | None = None,
        keypoints: ArrayLike | None = None,
    ) -> None:
        """Replaces the parts that are given. Each is an array like that part's `data`."""
        if boxes is not None:
            self.boxes = Boxes(boxes, self.orig_shape)
        if masks is not None:
            earlier, self.masks = self.masks, Masks(masks, self.orig_shape)
            if earlier is not None and earlier.shape[1:] == self.masks.shape[1:]:
                self.masks._area = earlier._area
        if probs is not None:
            self.probs = Probs(probs, self.orig_shape)
        if obb is not None:
            self.obb = OBB(obb, self.orig_shape)
        if keypoints is not None:
            self.keypoints = Keypoints(keypoints, self.orig_shape)

    def _parts(self) -> dict[str, Any]:
        return {name: part for name in _PARTS if (part := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return next((len(part) for part in self._parts().values()), 0)

    def __getitem__(self, index: Any) -> Results:
        result = copy.copy(self)
        for name, part in self._parts().items():
            setattr(result, name, part[index])
        return result

    def __iter__(self) -> Iterator[Results]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        parts = ", ".join(f"{name} {part.shape}" for name, part in self._parts().items())
        return f"<Results of {self.path!r}: {parts}>"

    def new(self) -> Results:
        """A result of the same image, with nothing in it."""
        return Results(self.orig_img, self.path, self.names, speed=self.speed)

    def numpy(self) -> Results:
        """Returns itself, since results are always NumPy arrays."""
        return self

    def _members(self) -> dict[str, Any]:
        """The `Objects` of api/arrays.h."""
        members = self.masks._members() if self.masks is not None else {}
        floats = {"boxes": self.boxes, "rotated": self.obb, "keypoints": self.keypoints, "probabilities": self.probs}
        for name, part in floats.items():
            if part is not None:
                members[name] = np.ascontiguousarray(part.data, np.float32)
        tasks = {"probabilities": "classify", "rotated": "obb", "masks": "segment", "keypoints": "pose"}
        task = next((task for name, task in tasks.items() if name in members), "detect")
        # The model's own task may rely on a part that the caller has since removed.
        is_own = self._task is not None and self._own_parts == self._parts().keys()
        return {**members, "task": self._task if is_own else _core.Task(task)}

    def _names(self) -> dict[int, str]:
        names = self.names.items() if isinstance(self.names, dict) else enumerate(self.names)
        return {int(number): str(name) for number, name in names}

    def plot(
        self,
        conf: bool = True,
        line_width: float | None = None,
        *,
        font_size: float | None = None,
        font: str | None = None,
        pil: bool = False,
        img: Any = None,
        kpt_radius: int | None = None,
        kpt_line: bool = True,
        labels: bool = True,
        boxes: bool = True,
        masks: bool = True,
        probs: bool = True,
        show: bool = False,
        save: bool = False,
        filename: str | os.PathLike[str] | None = None,
        color_mode: str = "class",
        txt_color: tuple[int, int, int] | None = None,
    ) -> Any:
        """Returns a copy of the image with the results drawn on it: an array in BGR, or a PIL image if `pil`.

        `img` is drawn on instead of the original. `conf`, `labels`, `boxes`, `masks`, `kpt_line` and `probs` choose
        what is drawn. Text and keypoints grow with `line_width`, and colours follow the classes, so `font_size`,
        `font`, `kpt_radius`, `color_mode` and `txt_color` have no effect.
        """
        image = pixels(self.orig_img if img is None else img)
        width = max(1, round(line_width)) if line_width else 0
        parts = (bool(wanted) for wanted in (labels, conf, boxes, masks, kpt_line, probs))
        picture = _core.plot(self._members(), self._names(), image, width, *parts)
        if save:
            _core.save_picture(_path(filename or self._picture_name()), picture)
        if not (pil or show):
            return picture
        pil_image = importlib.import_module("PIL.Image").fromarray(picture[..., ::-1])
        if show and "ipykernel" in sys.modules:
            importlib.import_module("IPython.display").display(pil_image)
        elif show:
            pil_image.show(title=self.path)
        return pil_image if pil else picture

    def _picture_name(self) -> str:
        stem, extension = os.path.splitext(os.path.basename(self.path))
        is_kept = extension.lower() in (".jpg", ".jpeg", ".png")
        return f"results_{stem}{f'_{self.frame}' if self.frame else ''}{extension if is_kept else '.jpg'}"

    def show(self, *args: Any, **kwargs: Any) -> None:
        """Shows `plot` in a notebook or in the system's viewer. It needs Pillow."""
        self.plot(*args, **kwargs, show=True)

    def save(self, filename: str | os.PathLike[str] | None = None, *args: Any, **kwargs: Any) -> str:
        """Writes `plot` to a file, and returns its name. It replaces only a picture that yoke has drawn."""
        name = _path(filename or self._picture_name())
        _core.save_picture(name, pixels(self.plot(*args, **kwargs)))
        return name

    def save_txt(self, txt_file: str | os.PathLike[str], save_conf: bool = False) -> str:
        """Appends the lines of a YOLO label file, and returns its name. No objects make no file."""
        height, width = self.orig_shape
        name = _path(txt_file)
        if text := _core.label_text(self._members(), self._names(), width, height, bool(save_conf)):
            os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
            with open(name, "a", encoding="utf-8") as file:
                file.write(text)
        return name

    def save_crop(self, save_dir: str | os.PathLike[str], file_name: str | os.PathLike[str] = "im.jpg") -> None:
        """Writes each object's pixels to SAVE_DIR/CLASS/FILE_NAME, with a number in a name that is taken."""
        stem = os.path.splitext(_path(file_name))[0]
        _core.save_crops(self._members(), self._names(), pixels(self.orig_img), _path(save_dir), stem)

    def verbose(self) -> str:
        """The results in a few words, such as "2 person, 1 bus"."""
        return _core.describe(self._members(), self._names())

    def summary(self, normalize: bool = False, decimals: int = 5) -> list[dict[str, Any]]:
        """A dictionary for each object, or for each of the five likeliest classes.

        With `normalize`, places are in fractions of the image.
        """
        names = self._names()
        sides = self.orig_shape[::-1] if normalize else (1, 1)

        def named(number: Any, confidence: Any) -> dict[str, Any]:
            name = names.get(int(number), str(int(number)))
            return {"name": name, "class": int(number), "confidence": round(float(confidence), decimals)}

        def rounded(values: Any) -> Any:
            return np.asarray(values, float).round(decimals).tolist()

        def columns(points: Any) -> dict[str, Any]:
            return {"x": rounded(points[:, 0] / sides[0]), "y": rounded(points[:, 1] / sides[1])}

        if self.probs is not None:
            return [named(*pair) for pair in zip(self.probs.top5, self.probs.top5conf, strict=True)]
        rows = self.obb if self.obb is not None else self.boxes
        if rows is None:
            return []
        corners = rows.xyxyxyxy if isinstance(rows, OBB) else rows.xyxy.reshape(-1, 2, 2)
        entries = [named(*pair) for pair in zip(rows.cls, rows.conf, strict=True)]
        for index, entry in enumerate(entries):
            points = enumerate(rounded(corners[index] / sides), 1)
            entry["box"] = {f"{axis}{number}": point[i] for number, point in points for i, axis in enumerate("xy")}
            if rows.id is not None:
                entry["track_id"] = int(rows.id[index])
            if self.masks is not None:
                entry["segments"] = columns(self.masks.xy[index])
            if self.keypoints is not None:
                entry["keypoints"] = columns(self.keypoints.xy[index])
                if self.keypoints.conf is not None:
                    entry["keypoints"]["visible"] = rounded(self.keypoints.conf[index])
        return entries


def _path(path: str | os.PathLike[str]) -> str:
    name = os.fsdecode(path)
    if "\0" in name:
        raise InputError(f"the path {name!r} has a null character")
    return name


def results_of(found: _core.Found, image: Pixels, names: dict[int, str], save_dir: str | None) -> Results:
    """From what a `ResultStream` gives."""
    path, frame, _, _, members, (preprocess, inference, postprocess) = found
    speed = {"preprocess": 1000 * preprocess, "inference": 1000 * inference, "postprocess": 1000 * postprocess}
    arrays = (members[name] for name in ("boxes", "masks", "probabilities", "keypoints", "rotated"))
    result = Results(image, path, names, *arrays, speed=speed)  # type: ignore[misc]
    result.frame, result.save_dir = frame, save_dir
    result._task, result._own_parts = members["task"], frozenset(result._parts())
    if result.masks is not None:
        result.masks._area = members["mask_area"]
    return result
