// A dataset that tests write file by file, and labels to put into it.
#pragma once

#include <cstdlib>

#include "data/codecs/encoding.h"
#include "data/scan.h"
#include "tests/support/testing.h"

namespace yoke {

inline const std::vector<Label> two_labels{{0, 0.5F, 0.25F, 0.5F, 0.25F}, {1, 0.75F, 0.5F, 0.25F, 0.5F}};
inline const std::string two_lines = "0 0.5 0.25 0.5 0.25\n1 0.75 0.5 0.25 0.5\n";

inline std::string as_utf16(const std::string& ascii) {
  std::string text = "\xFF\xFE";
  for (const char letter : ascii) text += {letter, '\0'};
  return text;
}

inline std::string replaced(std::string text, const std::string& from, const std::string& to) {
  REQUIRE(text.find(from) != std::string::npos);
  return text.replace(text.find(from), from.size(), to);
}

/// Its images are 16 by 8.
struct SmallDataset : Scratch {
  std::vector<std::string> warnings;

  SmallDataset() { setenv("XDG_CACHE_HOME", (*this / ".cache").c_str(), 1); }
  SmallDataset(const SmallDataset&) = delete;
  ~SmallDataset() { unsetenv("XDG_CACHE_HOME"); }

  void add_image(const std::string& name, cv::Size size = {16, 8}) const {
    write(name, encode_image(name, cv::Mat(size, CV_8UC3, cv::Scalar::all(9))));
  }
  Split scan(const std::string& yaml, bool single_class = false) {
    warnings.clear();
    return scan_split(DatasetFile(write("data.yaml", yaml), single_class), "train", ThreadPool(), warnings);
  }
  /// Each warning has the text at its place.
  void check_warnings(const std::vector<std::string>& texts) const {
    REQUIRE(warnings.size() == texts.size());
    for (size_t i = 0; i < texts.size(); ++i)
      CHECK_MESSAGE(warnings[i].find(texts[i]) != std::string::npos, warnings[i]);
  }
};

inline const std::string cat_and_dog = "names: {1: dog, 0: cat}\n";

}  // namespace yoke
