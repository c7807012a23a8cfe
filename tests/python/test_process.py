"""The package as a guest in a process: threads, signals, memory and exit."""

import signal
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from numpy.testing import assert_array_equal
from support import PHOTOS, TRAINED, PackageTest, start_script
from yoke import YOLO


class Threads(PackageTest):
    def test_threads_share_a_model_or_have_their_own(self):
        shared = YOLO(TRAINED).to("cpu")
        images = [result.orig_img for result in shared(PHOTOS)]
        jobs = [(image, conf) for image in images for conf in (0.01, 0.5)]
        expected = [shared(image, conf=conf)[0].boxes.data for image, conf in jobs]

        def work(model):
            return [model(image, conf=conf)[0].boxes.data for image, conf in jobs * 5]

        with ThreadPoolExecutor(4) as pool:
            for found in pool.map(work, [shared, shared, shared, YOLO(TRAINED).to("cpu")]):
                for boxes, own in zip(found, expected * 5, strict=True):
                    assert_array_equal(boxes, own)

    def test_a_call_lets_other_threads_run(self):
        # With so long an interval, Python itself never takes the GIL from a thread.
        script = """
            import threading
            model, gate, turns = YOLO(TRAINED), threading.Lock(), []
            image = model(PHOTO)[0].orig_img
            sys.setswitchinterval(1000)
            gate.acquire()
            threading.Thread(target=lambda: turns.append(gate.acquire())).start()
            gate.release()
            print(any(model(image, imgsz=320, verbose=False) and turns for _ in range(1000)))
        """
        output, said = start_script(script).communicate()
        self.assertEqual(output, "True\n", said)

    def test_a_daemon_thread_may_be_predicting_at_exit(self):
        script = """
            import threading
            model, is_running = YOLO(TRAINED), threading.Event()
            def forever():
                while model(PHOTO, imgsz=320, verbose=False):
                    is_running.set()
            threading.Thread(target=forever, daemon=True).start()
            is_running.wait(60)
            unfinished = model(PHOTOS, stream=True, verbose=False)
            next(unfinished)
        """
        process = start_script(script)
        self.assertEqual((*process.communicate(), process.returncode), ("", "", 0))


class Interrupts(PackageTest):
    def interrupt(self, call, sign):
        """Presses Ctrl-C once the log has a line that starts with `sign`, and returns the rest of the log."""
        script = f"""
            import signal
            signal.signal(signal.SIGINT, signal.default_int_handler)
            model = YOLO(TRAINED)
            try:
                model.{call}
            except KeyboardInterrupt:
                print(len(model(PHOTO)[0]))
        """
        with start_script(script) as process:
            next(line for line in process.stderr if line.startswith(sign))
            process.send_signal(signal.SIGINT)
            said = process.stderr.read()
            self.assertEqual((process.stdout.read(), process.wait()), ("3\n", 0), said)
        return said

    def test_training_is_saved(self):
        self.assertIn("--resume", self.interrupt("train(**BRIEFLY | dict(epochs=9999, patience=0))", "Epoch"))
        model = YOLO("runs/detect/train/weights/last.safetensors")
        model.add_callback("on_fit_epoch_end", lambda trainer: setattr(trainer, "stop", True))
        model.train(resume=True)
        self.assertGreater(model.trainer.start_epoch, 0)

    def test_scoring_and_predicting_end(self):
        for number in range(300):
            Path(PHOTOS, f"copy{number}.png").symlink_to("00000.png")
        said = self.interrupt("val(data='shapes/data.yaml', imgsz=2048, batch=1)", "Scoring at")
        self.assertIn("interrupted after", said)
        self.assertNotIn("copy99", self.interrupt("predict(PHOTOS, imgsz=2048, workers=2)", "shapes/"))


class Memory(PackageTest):
    def test_it_stays_flat(self):
        """tools/benchmark measures this at full size. A leak of one result's arrays would show here."""
        script = """
            import ctypes, gc
            class Heap(ctypes.Structure):
                _fields_ = [(f"field{i}", ctypes.c_size_t) for i in range(10)]
            mallinfo = ctypes.CDLL(None).mallinfo2
            mallinfo.restype = Heap
            def growth(work, count):
                marks = []
                for _ in range(2):
                    for _ in range(count):
                        work()
                    gc.collect()
                    heap = mallinfo()
                    marks.append(heap.field4 + heap.field7)  # In use: mapped, and in the arenas.
                return (marks[1] - marks[0]) // count
            model = YOLO(TRAINED).to("cpu")
            image = model(PHOTO)[0].orig_img
            print(growth(lambda: model([PHOTO, image], verbose=False), 500))
            print(growth(lambda: model.train(**BRIEFLY, exist_ok=False, verbose=False), 5))
        """
        output, said = start_script(script).communicate()
        self.assertEqual(len(output.split()), 2, said)
        each_prediction, each_training = map(int, output.split())
        self.assertLess(each_prediction, 100)
        self.assertLess(each_training, 100_000)


if __name__ == "__main__":
    unittest.main()
