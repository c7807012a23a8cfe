// Times the C++ library's `predict`, for the section `python` of tools/benchmark.
// PIXELS is a file of 640x480 pixels in raw BGR.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <fstream>

#include "api/yoke.h"

int main(int argc, char** argv) try {
  constexpr int width = 640;
  constexpr int height = 480;
  constexpr int warm_up_calls = 3;
  if (argc != 7)
    throw std::invalid_argument("usage: predict_timer WEIGHTS PIXELS DEVICE THREADS BATCH CALLS");
  std::ifstream file(argv[2], std::ios::binary);
  const std::vector<uint8_t> pixels(std::istreambuf_iterator<char>(file), {});
  if (pixels.size() != size_t{3} * width * height)
    throw std::invalid_argument("expected 640x480 pixels of BGR");

  auto model = yoke::api::Model::load(argv[1], {.device = argv[3], .threads = std::stoi(argv[4])});
  const std::vector<yoke::api::Image> images(std::stoi(argv[5]),
                                             {pixels.data(), width, height, 0, yoke::api::ChannelOrder::bgr});
  std::vector<double> seconds;
  for (int call = -warm_up_calls; call < std::stoi(argv[6]); ++call) {
    const auto start = std::chrono::steady_clock::now();
    model.predict(images);
    if (call >= 0)
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  fmt::print("{{\"seconds_per_call\": {}}}\n", seconds.at(seconds.size() / 2));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
