// For tools/peer/tracking.py. With no arguments, it lists the kinds of scene. With KIND SEED FRAMES, it
// prints the seconds that tracking took, and then a line for each detection:
//
//   frame x y width height angle score class true-id yoke's-id
#include <fmt/core.h>

#include <ctime>

#include "infer/tracking/byte_track.h"
#include "tests/tracking/scenes.h"

int main(int argc, char** argv) {
  using namespace yoke;
  for (const SceneKind& kind : scene_kinds) {
    if (argc != 4) fmt::print("{}\n", kind.name);
    if (argc != 4 || kind.name != argv[1]) continue;
    const std::vector<Instances> scene = generate_scene(kind, std::stoull(argv[2]), std::stoi(argv[3]));
    ByteTracker tracker({});
    std::vector<std::vector<int64_t>> ids(scene.size());
    const std::clock_t start = std::clock();
    for (size_t frame = 0; frame < scene.size(); ++frame) ids[frame] = tracker.identify(scene[frame]);
    fmt::print("{}\n", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    for (size_t frame = 0; frame < scene.size(); ++frame) {
      const Instances& found = scene[frame];
      for (size_t i = 0; i < found.size(); ++i) {
        const BoundingBox& box = found.boxes[i];
        fmt::print("{} {} {} {} {} {} {} {} {} {}\n", frame, box.centre_x(), box.centre_y(), box.width(),
                   box.height(), found.angles.empty() ? 0 : found.angles[i], found.scores[i],
                   found.classes[i], found.ids[i], ids[frame][i]);
      }
    }
  }
}
