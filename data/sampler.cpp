#include "data/sampler.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "data/images.h"
#include "engine/portable.h"
#include "engine/random.h"

namespace yoke {
namespace {

std::vector<int> run_of(const std::vector<int>& order, int64_t first, int64_t count) {
  return {order.begin() + first, order.begin() + std::min<int64_t>(first + count, std::ssize(order))};
}

int whole_steps(int64_t side, int step) {
  return static_cast<int>(round_up(side, step));
}

}  // namespace

std::vector<int> sizes_between(double smallest, double largest, int step) {
  std::vector<int> sizes;
  for (int size = std::max(1, static_cast<int>(std::ceil(smallest / step))) * step; size <= largest;
       size += step) {
    sizes.push_back(size);
  }
  return sizes;
}

Sampler::Sampler(const Split& examples, Sampling sampling)
    : sampling_(std::move(sampling)), count_(static_cast<int>(examples.size())) {
  std::vector<int> order(count_);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](int i) { return static_cast<double>(examples[i].height) / examples[i].width; });
  const cv::Size frame = sampling_.width > 0 ? cv::Size(sampling_.width, sampling_.height)
                                             : cv::Size(sampling_.image_size, sampling_.image_size);
  for (int first = 0; first < count_; first += sampling_.batch_size) {
    BatchRequest batch{run_of(order, first, sampling_.batch_size), {}};
    cv::Size cover = sampling_.rectangular ? cv::Size() : frame;
    for (size_t i = 0; sampling_.rectangular && i < batch.examples.size(); ++i) {
      const cv::Size size = fitted_size(examples[batch.examples[i]], sampling_.image_size);
      cover = {std::max(cover.width, size.width), std::max(cover.height, size.height)};
    }
    batch.shape = {static_cast<int>(batch.examples.size()), whole_steps(cover.height, sampling_.size_step),
                   whole_steps(cover.width, sampling_.size_step), examples.stack_channels()};
    batches_.push_back(std::move(batch));
  }
}

BatchShape Sampler::shape_at(const BatchRequest& batch, int size) const {
  // A short last batch keeps to one size, which halves the number of plans.
  if (batch.shape.images < batches_.front().shape.images) size = sampling_.sizes[sampling_.sizes.size() / 2];
  const auto scaled = [&](int64_t side) {
    return whole_steps(ceil_div(side * size, sampling_.image_size), sampling_.size_step);
  };
  const int across = sampling_.quad ? 2 : 1;
  return {static_cast<int>(ceil_div(batch.shape.images, across * across)),
          across * scaled(batch.shape.height), across * scaled(batch.shape.width),
          batch.shape.stack_channels};
}

std::vector<BatchRequest> Sampler::epoch(int index) const {
  std::vector<BatchRequest> requests = whole_batches(index);
  if (!sampling_.quad) return requests;
  for (BatchRequest& request : requests) {
    for (int image = 0; image < request.shape.images; ++image)
      request.examples[image] = request.examples[4 * image];
    request.examples.resize(request.shape.images);
  }
  return requests;
}

std::vector<std::vector<int>> Sampler::quads(int index) const {
  if (!sampling_.quad) return {};
  std::vector<std::vector<int>> quads(count_);
  for (const BatchRequest& batch : whole_batches(index)) {
    for (int first = 0; first < std::ssize(batch.examples); first += 4) {
      quads[batch.examples[first]] = run_of(batch.examples, first, 4);
    }
  }
  return quads;
}

std::vector<BatchRequest> Sampler::whole_batches(int index) const {
  const std::vector<int> shuffled = Random(sampling_.seed, "order", index).permutation(count_);
  const std::vector<int> batch_order =
      Random(sampling_.seed, "batch order", index).permutation(batches_per_epoch());
  std::vector<BatchRequest> requests;
  for (int position = 0; position < batches_per_epoch(); ++position) {
    BatchRequest batch = batches_[sampling_.rectangular ? batch_order[position] : position];
    if (!sampling_.rectangular) {
      batch.examples = run_of(shuffled, int64_t{position} * sampling_.batch_size, sampling_.batch_size);
    }
    const int choice =
        Random(sampling_.seed, "size", index, position).below(static_cast<int>(sampling_.sizes.size()));
    batch.shape = shape_at(batch, sampling_.sizes[choice]);
    requests.push_back(std::move(batch));
  }
  return requests;
}

std::set<BatchShape> Sampler::shapes() const {
  std::set<BatchShape> shapes;
  for (const BatchRequest& batch : batches_) {
    for (const int size : sampling_.sizes) shapes.insert(shape_at(batch, size));
  }
  return shapes;
}

int padded_side(int side, int step) {
  return whole_steps(side + step / 2, step);
}

std::vector<BatchRequest> validation_batches(const Split& examples, int batch_size, int image_size,
                                             int size_step, Framing framing) {
  std::map<std::pair<int, int>, std::vector<int>> by_shape;
  for (int index = 0; index < std::ssize(examples); ++index) {
    const cv::Size size = fitted_size(examples[index], image_size, framing);
    const std::pair padded(padded_side(size.height, size_step), padded_side(size.width, size_step));
    by_shape[framing == Framing::crop ? std::pair(image_size, image_size) : padded].push_back(index);
  }
  std::vector<BatchRequest> requests;
  for (const auto& [sides, group] : by_shape) {
    // Batches of equal size need only one plan for each shape, and hardly any blank images.
    const int64_t batches = ceil_div(std::ssize(group), batch_size);
    const auto images = static_cast<int>(ceil_div(std::ssize(group), batches));
    for (int first = 0; first < std::ssize(group); first += images) {
      requests.push_back(
          {run_of(group, first, images), {images, sides.first, sides.second, examples.stack_channels()}});
    }
  }
  return requests;
}

}  // namespace yoke
