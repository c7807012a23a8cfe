#include <opencv2/imgproc.hpp>

#include <atomic>
#include <numbers>

#include "data/augment/tile_labels.h"
#include "data/geometry/contour.h"
#include "data/geometry/mask_drawing.h"
#include "data/geometry/mask_joining.h"
#include "data/images.h"
#include "data/shared_memory.h"
#include "data/tile_pixels.h"
#include "engine/random.h"
#include "infer/evaluator.h"
#include "infer/tile_merger.h"
#include "tests/data/small_dataset.h"

namespace yoke {
namespace {

constexpr int tile_side = 100;
constexpr Tiling unscaled_tiles{tile_side, tile_side};

bool lies_within(const BoundingBox& box, const BoundingBox& area) {
  return box.left >= area.left && box.top >= area.top && box.right <= area.right && box.bottom <= area.bottom;
}

/// What a faultless network finds of these rectangles in a tile: the part of each that shows.
Instances seen_in(const Tile& tile, const std::vector<RotatedBox>& objects, bool is_rotated, Random& random) {
  const BoundingBox area = tile.area();
  const std::array<HalfPlane, 4> planes = half_planes_of({0, 0, tile_side, tile_side});
  Instances found;
  for (const RotatedBox& object : objects) {
    Contour whole = to_contour(object.polygon());
    for (cv::Point2d& point : whole) {
      point = {(point.x - area.left) * tile_side / area.width(),
               (point.y - area.top) * tile_side / area.height()};
    }
    const Contour part = clipped(whole, planes);
    if (area_of(part) < 1) continue;
    const RotatedBox box = RotatedBox::enclosing(to_polygon(part), is_rotated ? object.angle : 0);
    found.classes.push_back(0);
    found.boxes.push_back(BoundingBox::around(box.x, box.y, box.width, box.height));
    found.scores.push_back(static_cast<float>(random.uniform(0.5, 0.9)));
    if (is_rotated) found.angles.push_back(static_cast<float>(box.angle));
    found.masks.push_back(draw_mask(to_polygon(part), MaskGrid::over(tile_side, tile_side), 4));
    std::vector<Keypoint>& points = found.keypoints.emplace_back();
    for (const cv::Point2d& corner : whole) {
      const cv::Point2f inside(std::clamp<double>(corner.x, 0, tile_side),
                               std::clamp<double>(corner.y, 0, tile_side));
      points.push_back({inside.x, inside.y, cv::norm(cv::Point2d(inside) - corner) < 0.01 ? 0.9F : 0.1F});
    }
  }
  return found;
}

double mask_iou(const Mask& a, const Mask& b) {
  return static_cast<double>(shared_area(a, b)) / static_cast<double>(union_of(a, b).area());
}

TEST_CASE("an object of any size is whole in a tile that does not leave it to a finer level") {
  Random random(0, "tiles");
  for (int round = 0; round < 200; ++round) {
    const int width = 1 + random.below(round % 2 == 0 ? 300 : 3000);
    const int height = 1 + random.below(1500);
    const std::vector<Tile> tiles = tiles_of(width, height, tile_side);
    CHECK(tiles.back().is_last());
    for (int object = 0; object < 20; ++object) {
      const double side = std::min(width, height) * std::pow(random.uniform(0, 0.99), 3);
      const double x = random.uniform(0, width - side);
      const double y = random.uniform(0, height - side);
      CHECK(std::ranges::any_of(tiles, [&](const Tile& tile) {
        return side >= tile.least_object && lies_within({x, y, x + side, y + side}, tile.area());
      }));
    }
  }
  CHECK(tiles_of(100, 60, tile_side).size() == 1);
}

TEST_CASE("--tile and --img-size each follow the other, at the scale that the weights were trained at") {
  const auto chosen = [](std::optional<int> size, std::optional<int> input, Tiling trained) {
    const Tiling tiling = Tiling::choose(size, input, trained, 32);
    return std::pair(tiling.size, tiling.input);
  };
  CHECK(chosen({}, 320, {0, 640}) == std::pair(0, 0));
  CHECK(chosen(500, {}, {0, 640}) == std::pair(512, 512));
  CHECK(chosen(200, 640, {0, 640}) == std::pair(200, 640));
  CHECK(chosen({}, {}, {200, 640}) == std::pair(200, 640));
  CHECK(chosen(400, {}, {200, 640}) == std::pair(400, 1280));
  CHECK(chosen({}, 320, {200, 640}) == std::pair(100, 320));
  CHECK(chosen(0, {}, {200, 640}) == std::pair(0, 0));
}

TEST_CASE("merging finds each object once and whole, with or without the coarser levels") {
  constexpr int cell = 260;
  constexpr int side = 4 * cell;
  for (const bool is_rotated : {false, true}) {
    for (const int last_level : {0, 9}) {
      Random random(1, "objects", last_level);
      std::vector<RotatedBox> objects;
      objects.reserve(16);
      for (int i = 0; i < 16; ++i) {
        objects.push_back({(i % 4 + random.uniform(0.45, 0.55)) * cell,
                           (std::floor(i / 4.0) + random.uniform(0.45, 0.55)) * cell, 12.0 + 12 * i,
                           random.uniform(10, 12 + 4 * i),
                           is_rotated ? random.uniform(0, std::numbers::pi) : 0});
      }
      TileMerger merger(task_named("detect"), unscaled_tiles, {});
      for (const Tile& tile : tiles_of(side, side, tile_side)) {
        if (tile.level <= last_level) merger.add(tile, seen_in(tile, objects, is_rotated, random));
      }
      const Instances found = merger.finish();
      CAPTURE(is_rotated);
      CAPTURE(last_level);
      REQUIRE(found.size() == objects.size());
      CHECK(std::ranges::is_sorted(found.scores, std::greater<>()));
      const MaskGrid grid = MaskGrid::over(side, side);
      for (size_t i = 0; i < found.size(); ++i) {
        const RotatedBox box = RotatedBox::of(found, i);
        const RotatedBox& object =
            objects.at(static_cast<int>(box.y / cell) * 4 + static_cast<int>(box.x / cell));
        const Mask truth = draw_mask(object.polygon(), grid, 4);
        CHECK(mask_iou(draw_mask(box.polygon(), grid, 4), truth) > 0.9);
        // The cells of a coarse level are up to ten pixels wide.
        CHECK(mask_iou(found.masks[i], truth) > (last_level == 0 ? 0.9 : 0.6));
        for (size_t k = 0; k < 4 && !is_rotated; ++k) {
          const Position corner = object.corners().at(k);
          CHECK(std::hypot(found.keypoints[i][k].x - corner.x, found.keypoints[i][k].y - corner.y) < 3);
        }
      }
    }
  }
}

TEST_CASE("merging keeps a crowd, and limits the image's objects only on request") {
  // Neighbours have an IoU of 0.54, which NMS has allowed.
  std::vector<RotatedBox> crowd;
  for (int x = 20; x < 280; x += 3) crowd.push_back({1.0 * x, 50, 10, 10});
  for (const bool is_limited : {false, true}) {
    TileMerger merger(task_named("detect"), unscaled_tiles,
                      {.max_detections = 40, .limits_whole_image = is_limited});
    Random random(0, "scores");
    for (const Tile& tile : tiles_of(300, 100, tile_side))
      merger.add(tile, seen_in(tile, crowd, false, random));
    CHECK(merger.finish().size() == (is_limited ? 40 : crowd.size()));
  }
}

TEST_CASE("a coarse level alone reports only objects that are too large for the finer tiles") {
  TileMerger merger(task_named("detect"), unscaled_tiles, {});
  Random random(0, "scores");
  const Tile whole = tiles_of(400, 400, tile_side).back();
  merger.add(whole, seen_in(whole, {{50, 50, 40, 40}, {250, 250, 120, 120}}, false, random));
  const Instances found = merger.finish();
  REQUIRE(found.size() == 1);
  CHECK(found.boxes[0].width() == doctest::Approx(120));
}

/// Two black images, each with white boxes.
Split white_boxes(const SmallDataset& folder) {
  Split images;
  for (const cv::Size size : {cv::Size(420, 250), cv::Size(130, 70)}) {
    const std::string name = fmt::format("{}.png", size.width);
    Example& example = images.emplace_back(Example{folder / name, size.width, size.height, {}});
    cv::Mat image = cv::Mat::zeros(size, CV_8UC3);
    for (const cv::Rect2f box :
         {cv::Rect(10, 10, 12, 8), cv::Rect(70, 30, 40, 30), cv::Rect(200, 90, 150, 140)}) {
      if (box.br().x > static_cast<float>(size.width)) continue;
      image(box).setTo(cv::Scalar::all(255));
      const cv::Size2f whole = size;
      example.labels.push_back({0, (box.x + box.width / 2) / whole.width,
                                (box.y + box.height / 2) / whole.height, box.width / whole.width,
                                box.height / whole.height});
    }
    folder.write(name, encode_image(name, image));
  }
  return images;
}

TEST_CASE("a tile's labels lie on its pixels, and a cache reads each image once") {
  const SmallDataset folder;
  const Split images = white_boxes(folder);
  const Split tiles = cut_into_tiles(images, tile_side, false);
  const ImageStore uncached(tiles, tile_side, false);
  std::vector<cv::Mat> expected;
  for (int index = 0; index < std::ssize(tiles); ++index) {
    const cv::Mat& pixels = expected.emplace_back(uncached.patch(index).pixels);
    for (const BoundingBox& box : ground_truth_of(tiles[index]).boxes) {
      const cv::Rect area(cv::Point2d(box.left, box.top), cv::Point2d(box.right, box.bottom));
      CHECK(cv::mean(pixels(area))[0] > (tiles[index].tile->level == 0 ? 254 : 200));
    }
  }
  CHECK(count_boxes(tiles) > 2 * count_boxes(images));

  ImageStore cached(tiles, tile_side, false);
  cached.cache_in(SharedMemory::in_ram(cached.cache_bytes()));
  cached.patch(3);
  cached.patch(static_cast<int>(tiles.size()) - 1);
  for (const Example& image : images) fs::remove(image.image);
  for (int index = 0; index < std::ssize(tiles); ++index)
    CHECK(cv::norm(cached.patch(index).pixels, expected[index]) == 0);
}

TEST_CASE("threads that cut an image's tiles decode it once for each pass") {
  const std::vector<Tile> tiles = tiles_of(500, 300, tile_side);
  TileCutter cutter;
  std::atomic<int> decoded = 0;
  for (int pass = 1; pass <= 2; ++pass) {
    ThreadPool::of_exactly(4).run(std::ssize(tiles), [&](int64_t index, int /*thread*/) {
      cutter.cut(tiles[index], 1, [&](const cv::Rect2d& /*needed*/) -> cv::Mat {
        ++decoded;
        return cv::Mat::zeros(300, 500, CV_8UC3);
      });
    });
    CHECK(decoded == pass);
  }
}

TEST_CASE("tiled scoring is of whole images, each on one rank, and passes over one that is lost") {
  const SmallDataset folder;
  Split images = white_boxes(folder);
  images.insert(images.begin() + 1, {folder / "gone.png", 300, 300, two_labels});
  const ThreadPool workers(2);
  const auto finds_labels = [](const BatchRequest&, const Batch& batch, const Evaluator::UseOutput& use) {
    use({0, batch.shape.images, [&](int image) {
           std::vector<float> rows;
           for (size_t i = 0; i < batch.labels[image].size(); ++i) {
             const Label box = batch.labels[image].label(i, 1.0 / tile_side, 1.0 / tile_side);
             rows.insert(rows.end(), {box.x, box.y, box.width, box.height, 0.9F, 0.9F, 0});
           }
           return find_candidates(rows, {2}, {});
         }});
  };
  const Evaluator whole(task_named("detect"), images,
                        {.classes = 2, .image_size = tile_side, .batch_size = 7, .tile = tile_side});
  Loader loader(workers, whole.largest_batch().bytes());
  const EvalResult result = whole.run(loader, finds_labels);
  CHECK(result.lost == std::vector{1});
  CHECK(result.metrics.images == 2);
  CHECK(result.metrics.values.value_of("map") == doctest::Approx(0.995));
  CHECK(result.confident[0].size() == 3);

  const auto batches = static_cast<int>(whole.batches().size());
  for (int first_share = 0; first_share <= batches; ++first_share) {
    std::vector<size_t> counts;
    for (const auto& [first, count] : {std::pair(0, first_share), {first_share, batches - first_share}}) {
      Evaluator rank = whole;
      rank.keep_batches(first, count);
      rank.run(loader, finds_labels, [&](int /*example*/, const Instances* found) {
        counts.push_back(found != nullptr ? found->size() : 0);
      });
    }
    CHECK(counts == std::vector<size_t>{3, 0, 2});
  }
}

}  // namespace
}  // namespace yoke
