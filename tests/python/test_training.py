"""Scores, callbacks and the ways in which a run ends."""

import csv
import threading
import unittest
from pathlib import Path

import numpy as np
import yoke
from numpy.testing import assert_allclose
from support import BRIEFLY, PHOTO, TRAINED, PackageTest, command
from yoke import YOLO


class Training(PackageTest):
    def setUp(self):
        super().setUp()
        self.model = YOLO(TRAINED).to("cpu")

    def test_scores_are_the_commands(self):
        arguments = {"data": "shapes/data.yaml", "split": "train", "iou": 0.5, "plots": False, "device": "cpu"}
        metrics, scored = self.model.val(**arguments), command("val", model=TRAINED, **arguments)
        self.assertGreater(metrics.box.map50, metrics.box.map75)
        self.assertGreater(metrics.box.map75, 0)
        keys = ("precision", "recall", "map50", "map")
        self.assertEqual(metrics.mean_results(), [scored[key] for key in keys])
        self.assertEqual(metrics.results_dict["metrics/mAP50-95(B)"], scored["map"])
        for i, entry in enumerate(scored["per_class"]):
            assert_allclose(metrics.class_result(i), [entry[key] for key in keys])
            assert_allclose(metrics.box.maps[entry["class"]], entry["map"])
            self.assertEqual(metrics.summary()[i]["Class"], entry["name"])
            self.assertEqual(metrics.confusion_matrix.matrix[:, entry["class"]].sum(), entry["boxes"])

    def test_a_model_of_five_channels_takes_arrays_as_it_takes_their_files(self):
        scene = np.random.default_rng(0).integers(30000, 30300, (48, 40, 5), np.uint16)
        Path("five").mkdir()
        np.save("five/a.npy", scene)
        Path("five/a.txt").write_text("0 0.5 0.5 0.4 0.4")
        Path("five/data.yaml").write_text("{train: ., val: ., names: [circle], channels: 5}")
        self.model.train(**BRIEFLY | {"data": "five/data.yaml"})
        forms = ["five/a.npy", scene, np.asfortranarray(scene, np.float32), scene.astype(">i4")]
        expected, *others = self.model(forms, conf=0.0001)
        self.assertGreater(len(expected.boxes), 0)
        for result in others:
            assert_allclose(result.boxes.data, expected.boxes.data)
            self.assertEqual(result.plot().shape, (48, 40, 3))
        self.assertRaisesRegex(yoke.InputError, "takes 5 channels", self.model, scene[..., :3])
        self.assertRaisesRegex(yoke.InputError, "channels last", self.model, scene.transpose(2, 0, 1))

    def test_callbacks_follow_a_run_and_can_finish_it(self):
        events, epochs = [], []
        for event in yoke._callbacks.EVENTS:
            self.model.add_callback(event, lambda _, event=event: events.append(event.removeprefix("on_")))

        def note(trainer):
            self.assertIs(threading.current_thread(), threading.main_thread())
            epochs.append({"epoch": trainer.epoch, **trainer.label_loss_items(trainer.tloss), **trainer.metrics})
            self.assertEqual(len(YOLO(trainer.best)(PHOTO)), 1)
            trainer.stop = trainer.epoch == 1

        self.model.add_callback("on_fit_epoch_end", note)
        metrics = self.model.train(**BRIEFLY | {"epochs": 50})
        epoch = ["train_epoch_start", *["train_batch_end"] * 3, "train_epoch_end", "fit_epoch_end"]
        start = ["pretrain_routine_start", "pretrain_routine_end", "train_start"]
        self.assertEqual([one for one in events if one != "model_save"], [*start, *epoch * 2, "train_end", "teardown"])
        self.assertIn("model_save", events)
        rows = csv.DictReader(self.model.trainer.csv.read_text().splitlines())
        for own, row in zip(epochs, rows, strict=True):
            for key in ("epoch", "train/box_loss", "val/cls_loss"):
                assert_allclose(own[key], float(row[key]), rtol=1e-4)
            assert_allclose(own["metrics/mAP50(B)"], float(row["metrics/mAP_0.5"]), rtol=1e-4)
        self.assertEqual(metrics.fitness, self.model.trainer.best_fitness)
        self.assertEqual(Path(self.model.ckpt_path), self.model.trainer.best)
        self.assertIn("Read 12 training images", self.said.getvalue())

    def test_a_callbacks_exception_leaves_a_run_that_resumes_to_the_same_bytes(self):
        def fail(trainer):
            raise KeyError("mine")

        arguments = BRIEFLY | {"epochs": 4}
        self.model.add_callback("on_fit_epoch_end", fail)
        self.assertRaisesRegex(KeyError, "mine", self.model.train, **arguments)
        self.assertEqual(Path(self.model.ckpt_path), TRAINED)
        YOLO(self.model.trainer.last).train(resume=True)
        whole = command("train", model=TRAINED, **arguments)["save_dir"]
        self.assertTrue(self.model.trainer.last.read_bytes() == Path(whole, "weights/last.safetensors").read_bytes())

    def test_a_search_ends_with_its_best_generation(self):
        fitnesses = []
        self.model.add_callback("on_train_end", lambda trainer: fitnesses.append(trainer.validator.metrics.fitness))
        metrics = self.model.train(**BRIEFLY, evolve=4)
        self.assertEqual((len(set(fitnesses)), metrics.fitness), (4, max(fitnesses)))
        self.assertEqual(Path(self.model.ckpt_path), metrics.save_dir / "weights/best.safetensors")

    def test_mistakes_have_the_commands_messages(self):
        for wrong in ({"epochs": -1}, {"epoch": 3}, {"data": "absent.yaml"}, {"optimizer": "Magic"}):
            with self.assertRaises(yoke.InputError) as raised:
                self.model.train(**BRIEFLY | wrong)
            self.assertEqual(f"yoke: {raised.exception}", command("train", model=TRAINED, **BRIEFLY | wrong)["error"])
        self.assertRaisesRegex(yoke.InputError, "does not write tflite", self.model.export, format="tflite")
        self.assertRaisesRegex(yoke.InputError, "no event on_epoch;", self.model.add_callback, "on_epoch", print)


if __name__ == "__main__":
    unittest.main()
