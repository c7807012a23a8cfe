#include "data/loader.h"

#include <opencv2/core.hpp>

#include <chrono>
#include <deque>
#include <future>

#include "data/images.h"
#include "data/stacks.h"
#include "engine/portable.h"
#include "engine/session_context.h"

namespace yoke {

Loader::Loader(const ThreadPool& workers, size_t batch_bytes, int prefetch)
    : workers_(workers), batches_(prefetch + 1) {
  for (Batch& batch : batches_) batch.pixels.resize(batch_bytes);
}

int Loader::prefetch_for(const ThreadPool& workers, int batch_size) {
  return workers.size() == 1 ? 1 : 1 + static_cast<int>(ceil_div(workers.size(), batch_size));
}

size_t Loader::memory_needed(size_t batch_bytes, int workers, int side, int stack_channels) {
  // The tiles of a mosaic cover up to four images, and mixup or decoding takes about as much again.
  return 2 * batch_bytes + workers * BatchShape{8, side, side, stack_channels}.bytes();
}

void Loader::fill(const BatchRequest& request, const Render& render, Batch& batch) const {
  const BatchShape& shape = request.shape;
  batch.shape = shape;
  batch.pixels.resize(shape.bytes());
  batch.labels.assign(shape.images, {});
  workers_.run(shape.images, [&](int64_t index, int /*thread*/) {
    cv::Mat image(shape.height, shape.width, pixel_type(shape.stack_channels),
                  &batch.pixels[index * shape.image_bytes()]);
    if (index < std::ssize(request.examples)) {
      batch.labels[index] = render(request.examples[index], image);
    } else {
      fill_channels(image, padding_grey);
    }
  });
}

void Loader::for_each(const std::vector<BatchRequest>& requests, const Render& render,
                      const std::function<bool(const BatchRequest&, const Batch&)>& use) {
  // On an early end, the futures' destructors wait for the batches in progress.
  std::deque<std::future<void>> rendering;
  const auto buffer = [&](size_t index) -> Batch& { return batches_[index % batches_.size()]; };
  const auto start = [&](size_t index) {
    if (index >= requests.size()) return;
    rendering.push_back(
        async_in_session(std::launch::async, [this, &request = requests[index], &render,
                                              &batch = buffer(index)] { fill(request, render, batch); }));
  };
  const size_t prefetch = batches_.size() - 1;
  for (size_t index = 0; index < prefetch; ++index) start(index);
  for (size_t index = 0; index < requests.size(); ++index) {
    const auto asked = std::chrono::steady_clock::now();
    rendering.front().get();
    rendering.pop_front();
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - asked;
    seconds_waited_ = index == 0 ? 0 : seconds_waited_ + waited.count();
    start(index + prefetch);
    if (!use(requests[index], buffer(index))) return;
  }
}

}  // namespace yoke
