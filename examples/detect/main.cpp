// Detects objects in pixels that are in memory. Usage: detect WEIGHTS WIDTH HEIGHT < raw RGB bytes
#include <api/yoke.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: detect WEIGHTS WIDTH HEIGHT < image.rgb");
  const int width = std::stoi(argv[2]);
  const int height = std::stoi(argv[3]);
  const std::vector<uint8_t> pixels(std::istreambuf_iterator<char>(std::cin), {});
  if (pixels.size() != size_t{3} * width * height) throw std::invalid_argument("expected 3 bytes a pixel");

  auto model = yoke::api::Model::load(argv[1]);
  const std::vector<std::string> names = model.names();
  for (const yoke::api::Detection& box : model.predict({pixels.data(), width, height}))
    std::cout << names[box.class_id] << ' ' << box.confidence << ' ' << box.left << ' ' << box.top << ' '
              << box.right << ' ' << box.bottom << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
