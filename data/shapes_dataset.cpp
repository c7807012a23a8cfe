#include "data/shapes_dataset.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <fstream>

#include "data/codecs/encoding.h"
#include "engine/error.h"
#include "engine/random.h"

namespace yoke {
namespace {

cv::Scalar random_colour(Random& random, double darkest, double brightest) {
  return {random.uniform(darkest, brightest), random.uniform(darkest, brightest),
          random.uniform(darkest, brightest)};
}

/// `box` is square, with an odd side.
void draw_shape(cv::Mat& image, int class_id, const cv::Rect& box, const cv::Scalar& colour) {
  const int radius = box.width / 2;
  const cv::Point last = box.br() - cv::Point(1, 1);
  if (class_id == 0) {
    cv::circle(image, box.tl() + cv::Point(radius, radius), radius, colour, cv::FILLED);
  } else if (class_id == 1) {
    cv::rectangle(image, box, colour, cv::FILLED);
  } else {
    cv::fillConvexPoly(image, std::vector<cv::Point>{{box.x + radius, box.y}, {box.x, last.y}, last}, colour);
  }
}

/// Returns the text of the label file.
std::string draw_scene(cv::Mat& image, Random& random) {
  const int side = image.cols;
  const cv::Scalar ground = random_colour(random, 20, 90);
  cv::RNG(random.bits())
      .fill(image, cv::RNG::UNIFORM, ground - cv::Scalar::all(20), ground + cv::Scalar::all(20));
  std::vector<cv::Rect> taken;
  std::string labels;
  for (int attempt = 0; attempt < 6; ++attempt) {
    const int size = (side / 6 + random.below(side / 4)) | 1;
    const cv::Rect box{random.below(side - size), random.below(side - size), size, size};
    if (std::ranges::any_of(taken, [&](const cv::Rect& other) { return !(other & box).empty(); })) continue;
    taken.push_back(box);
    const int class_id = random.below(3);
    draw_shape(image, class_id, box, random_colour(random, 120, 255));
    labels += fmt::format("{0} {1:.5f} {2:.5f} {3:.5f} {3:.5f}\n", class_id, (box.x + size / 2.0) / side,
                          (box.y + size / 2.0) / side, static_cast<double>(size) / side);
  }
  return labels;
}

/// Not `write_file`, whose wait for the disk would take longer than the drawing.
void save(const fs::path& path, const std::string& contents) {
  std::ofstream file(path, std::ios::binary);
  file << contents;
  file.close();
  ensure(file.good(), "cannot write {}", path.string());
}

}  // namespace

fs::path ShapesDataset::write(const fs::path& folder) const {
  require(!exists(folder) || fs::is_empty(folder), "{} is not empty; choose a new folder", folder.string());
  for (const auto& [split, count] :
       {std::pair{"train", training_images}, std::pair{"val", validation_images}}) {
    create_directories(folder / "images" / split);
    create_directories(folder / "labels" / split);
    for (int index = 0; index < count; ++index) {
      Random random(seed, split, 0, index);
      cv::Mat image(side, side, CV_8UC3);
      save(folder / "labels" / split / fmt::format("{:05}.txt", index), draw_scene(image, random));
      const std::string name = fmt::format("{:05}.png", index);
      save(folder / "images" / split / name, encode_image(name, image));
    }
  }
  write_file(folder / "data.yaml",
             "train: images/train\nval: images/val\nnames: [circle, square, triangle]\n");
  return folder / "data.yaml";
}

}  // namespace yoke
