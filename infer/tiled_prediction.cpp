#include "infer/tiled_prediction.h"

#include "data/stacks.h"
#include "data/tile_pixels.h"
#include "engine/io/log.h"
#include "infer/tile_merger.h"

namespace yoke {

// One tile at a time keeps its maps in a CPU's cache. A GPU needs several to be busy.
int tiles_per_batch(const Device& device) {
  return device.is_host() ? 1 : 32;
}

Instances predict_in_tiles(Predictor& predictor, const cv::Mat& image, ChannelOrder order, Tiling tiling,
                           const ThreadPool& workers) {
  constexpr int least_tiles_for_progress = 100;
  const std::vector<Tile> tiles = tiles_of(image.cols, image.rows, tiling.size);
  const ImagePyramid pyramid(image, tiles);
  TileMerger merger(predictor.task(), tiling, predictor.nms());
  const auto count = static_cast<int>(tiles.size());
  // Batches of one size need one plan. The last may keep tiles of the one before, whose results are unused.
  const int64_t batches = ceil_div(count, tiles_per_batch(predictor.device()));
  const BatchShape shape =
      predictor.input_shape(static_cast<int>(ceil_div(count, batches)), {tiling.input, tiling.input});
  const cv::Mat batch(shape.images * shape.height, shape.width, pixel_type(shape.stack_channels));
  const ProgressBar bar;
  for (int first = 0; first < count; first += shape.images) {
    std::vector<Instances> found(std::min(shape.images, count - first));
    workers.run(std::ssize(found), [&](int64_t i, int /*thread*/) {
      cv::Mat input = batch(cv::Rect(0, static_cast<int>(i) * shape.height, shape.width, shape.height));
      pyramid.render(tiles[first + i], order, input);
    });
    const std::vector<Candidates> candidates = predictor.run(shape, {batch.data, shape.bytes()});
    workers.run(std::ssize(found),
                [&](int64_t i, int /*thread*/) { found[i] = merger.postprocess(candidates[i]); });
    for (size_t i = 0; i < found.size(); ++i) merger.add(tiles[first + i], std::move(found[i]));
    if (count >= least_tiles_for_progress)
      bar.show("Tiles", first + static_cast<int>(found.size()), count, "");
  }
  return merger.finish();
}

}  // namespace yoke
