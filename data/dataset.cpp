#include "data/dataset.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>

#include "data/images.h"

namespace yoke {
namespace {

/// The image's path with its last "images" folder replaced by "labels"; failing that, beside the image.
fs::path label_path(const fs::path& image) {
  const fs::path beside = fs::path(image).replace_extension(".txt");
  constexpr std::string_view images_folder = "/images/";
  std::string mirrored = beside;
  const size_t at = mirrored.rfind(images_folder);
  if (at != std::string::npos) mirrored.replace(at, images_folder.size(), "/labels/");
  return !fs::exists(mirrored) && exists(beside) ? beside : fs::path(mirrored);
}

struct Scanned {
  std::optional<Example> example;
  fs::path labels;
  std::vector<std::string> warnings;
  std::optional<std::string> refusal;
};

Scanned scan_image(const fs::path& path, int classes) {
  Scanned result{{}, label_path(path), {}, {}};
  LabelFile file;
  try {
    if (exists(result.labels)) file = read_labels(result.labels, classes);
  } catch (const InputError& error) {
    result.refusal = error.what();
    return result;
  }
  result.warnings = std::move(file.warnings);
  try {
    // Training on it as a background would teach the model to miss its objects.
    require(!file.labels.empty() || result.warnings.empty(), "{} has no usable label", path.string());
    const cv::Mat image = read_image(path);
    result.example = Example{path, image.cols, image.rows, std::move(file.labels)};
  } catch (const InputError& error) {
    result.warnings.push_back(fmt::format("image skipped: {}", error.what()));
  }
  return result;
}

void report_unclaimed_labels(const std::vector<Scanned>& scanned, std::vector<std::string>& warnings) {
  std::set<fs::path> claimed;
  std::set<fs::path> folders;
  for (const Scanned& item : scanned) {
    claimed.insert(item.labels);
    folders.insert(item.labels.parent_path());
  }
  std::set<fs::path> unclaimed;
  for (const fs::path& folder : folders) {
    std::error_code absent;
    for (const fs::path& path : fs::directory_iterator(folder, absent)) {
      const std::string name = path.filename();
      if (name.ends_with(".txt") && !name.starts_with('.') && name != "classes.txt" &&
          !claimed.contains(path) && file_size(path, absent) > 0) {
        unclaimed.insert(path);
      }
    }
  }
  for (const fs::path& path : unclaimed) warnings.push_back(path.string() + " is not used: it has no image");
}

}  // namespace

Split scan_split(const DatasetFile& dataset, const std::string& split, const ThreadPool& threads,
                 std::vector<std::string>& warnings) {
  const DatasetFile::Listing listing = dataset.images(split);
  std::vector<Scanned> scanned(listing.paths.size());
  threads.run(std::ssize(scanned), [&](int64_t index, int) {
    scanned[index] = scan_image(listing.paths[index], static_cast<int>(dataset.names().size()));
  });

  Split examples;
  const size_t first_warning = warnings.size();
  for (Scanned& item : scanned) {
    if (item.refusal) throw InputError(*item.refusal);
    warnings.insert(warnings.end(), item.warnings.begin(), item.warnings.end());
    if (item.example) examples.push_back(std::move(*item.example));
  }
  if (count_boxes(examples) == 0 && split != "test") {
    refuse("the {} split has no usable boxes: {}", split,
           warnings.size() > first_warning
               ? warnings[first_warning]
               : "labels were looked for in " + scanned[0].labels.parent_path().string());
  }
  if (listing.is_whole_folders) report_unclaimed_labels(scanned, warnings);
  return examples;
}

int64_t count_boxes(const Split& examples) {
  return most_boxes(examples, static_cast<int>(examples.size()));
}

int64_t most_boxes(const Split& examples, int images) {
  std::vector<int64_t> counts;
  counts.reserve(examples.size());
  for (const Example& example : examples) counts.push_back(std::ssize(example.labels));
  const auto end = counts.begin() + std::min<ptrdiff_t>(images, std::ssize(counts));
  std::ranges::nth_element(counts, end, std::greater<>());
  return std::accumulate(counts.begin(), end, int64_t{0});
}

}  // namespace yoke
