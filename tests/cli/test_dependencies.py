"""The shared libraries that the command loads. Each one slows its start, and makes a bundle larger."""

import os
import platform
import re
import subprocess
import unittest
from pathlib import Path
from unittest import mock

from test_commands import TRAIN, YOKE, CommandTest

# What yoke itself may link. What these libraries load in turn differs between distributions.
LINKED = re.compile(
    r"ld-linux|lib(yoke|c|m|mvec|dl|pthread|gcc_s|stdc\+\+|[a-z]+san"
    r"|fmt|gloo|hwy|tbb|xxhash|yaml-cpp|zip|z|pugixml|opencv_core|opencv_imgproc|glib|gobject|pango|pangoft2"
    r"|fontconfig|jpeg|openjp2|png16|tiff|webp)(?![a-z_])|libyoke_"
)
MOST_ON_DEBIAN_12 = 70


def linked_by(file):
    listing = subprocess.run(["readelf", "--dynamic", file], capture_output=True, text=True, check=True).stdout
    return re.findall(r"\(NEEDED\).*\[(.+)\]", listing)


class Dependencies(CommandTest):
    def loaded_by(self, line):
        """The dynamic loader's log also names the libraries that are opened while the command runs."""
        with mock.patch.dict(os.environ, LD_DEBUG="files", LD_DEBUG_OUTPUT=str(self.folder / "loader")):
            self.result(line)
        log = "".join(path.read_text() for path in self.folder.glob("loader.*"))
        return {Path(path).resolve() for path in re.findall(r"calling init: (/.+)", log)}

    def test_a_training_with_plots_loads_few_libraries(self):
        loaded = self.loaded_by(f"{TRAIN} --epochs 1 --device cpu")
        own = [path for path in loaded if path.name.startswith("libyoke")]
        self.assertEqual(len(own), 3, "the engine, the library and one back end; video is loaded on demand")
        linked = {name for file in [YOKE, *own] for name in linked_by(file)}
        self.assertIn("libyoke.so", linked)
        self.assertEqual({name for name in linked if not LINKED.match(name)}, set())

        system = platform.freedesktop_os_release()
        if (system["ID"], system.get("VERSION_ID")) == ("debian", "12"):
            # Another BLAS for OpenCV is the user's choice, and sanitizers are the build's.
            counted = [path.name for path in loaded if not re.match(r"lib(openblas|atlas|[a-z]+san)", path.name)]
            self.assertLessEqual(len(counted), MOST_ON_DEBIAN_12, sorted(counted))


if __name__ == "__main__":
    unittest.main()
