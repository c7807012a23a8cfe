#include "tasks/detect/coco_results.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/distinct_names.h"
#include "data/read/coco_file.h"
#include "data/read/text_lines.h"
#include "engine/error.h"
#include "engine/io/quoting.h"
#include "tasks/detect/coco_shapes.h"

namespace yoke {
namespace {

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string::npos;
}

/// The file's name, without leading zeros if it is a number.
std::string plain_name(const Example& example) {
  const std::string stem = as_utf8(example.image.stem());
  return is_number(stem) ? stem.substr(std::min(stem.find_first_not_of('0'), stem.size() - 1)) : stem;
}

double rounded(double value, double steps) {
  return std::round(value * steps) / steps;
}

FloatBox box_in_label_frame(const FloatBox& box, const Example& example) {
  const LabelFrame::Point a = in_label_frame({box.left, box.top}, example);
  const LabelFrame::Point b = in_label_frame({box.right, box.bottom}, example);
  return {std::min(a[0], b[0]), std::min(a[1], b[1]), std::max(a[0], b[0]), std::max(a[1], b[1])};
}

/// Neither clipped nor checked, as pycocotools takes it.
std::optional<CocoBox> box_of(const CocoFile::Annotation& annotation) {
  if (const auto& box = annotation.box) return CocoBox{box->at(0), box->at(1), box->at(2), box->at(3)};
  if (annotation.outline.empty()) return std::nullopt;
  const Extent across = extent_of(annotation.outline, 0);
  const Extent down = extent_of(annotation.outline, 1);
  return CocoBox{across.low, down.low, across.high - across.low, down.high - down.low};
}

}  // namespace

LabelFrame::Point in_label_frame(LabelFrame::Point point, const Example& example) {
  const LabelFrame& frame = example.label_frame;
  const ImageSize shown{example.width, example.height};
  if (frame.size.width == 0 || (frame.size == shown && frame.orientation == 1)) return point;
  point = frame.from_shown({point[0] / shown.width, point[1] / shown.height});
  return {point[0] * frame.size.width, point[1] * frame.size.height};
}

struct CocoResults::Entry {
  std::string id;
  /// -1 for an image that the scan skipped.
  int example = -1;
  std::vector<CocoGroundTruth> ground_truths{}, shape_truths{};
};

CocoResults::CocoResults(const Split& examples, const LabelScheme& scheme, std::shared_ptr<CocoShapes> shapes)
    : examples_(examples),
      classes_(scheme.is_merged ? 1 : scheme.classes),
      shapes_(std::move(shapes)),
      places_(examples.size()) {
  for (int file = 0; file < std::ssize(examples.coco_files); ++file) add_coco_file(file, scheme);
  add_other_images();
}

void CocoResults::add_coco_file(int file, const LabelScheme& scheme) {
  const CocoFile coco(examples_.coco_files[file]);
  // Where data.yaml changes the classes, the file has a scheme of its own.
  const LabelScheme* own = examples_.coco_schemes.at(file).get();
  const auto class_of = [&](const std::string& name) {
    const int id = own != nullptr ? own->targets.at(own->id_of(name)) : scheme.id_of(name);
    return scheme.is_merged ? std::min(id, 0) : id;
  };
  std::vector<int64_t> categories = coco.match_categories(own != nullptr ? *own : scheme);
  if (own != nullptr) {
    for (const int64_t category : std::exchange(categories, std::vector<int64_t>(classes_, -1))) {
      const int id = category < 0 ? -1 : class_of(coco.categories.at(category));
      if (id >= 0 && categories[id] < 0) categories[id] = category;
    }
  }
  std::vector<Entry> entries;
  entries.reserve(coco.images.size());
  for (const CocoFile::Image& image : coco.images) entries.push_back({image.id});
  for (int index = 0; index < std::ssize(examples_); ++index) {
    if (examples_[index].coco_file == file) entries.at(examples_[index].coco_image).example = index;
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    const CocoFile::Image& image = coco.images[i];
    Entry& entry = entries[i];
    ImageSize size = image.size;
    if ((size.width <= 0 || size.height <= 0) && entry.example >= 0)
      size = {examples_[entry.example].width, examples_[entry.example].height};
    for (const CocoFile::Annotation& annotation : image.annotations) {
      const std::optional<CocoBox> box = box_of(annotation);
      if (!box || !coco.categories.contains(annotation.category)) continue;
      const int class_id = class_of(coco.categories.at(annotation.category));
      if (class_id < 0) continue;
      entry.ground_truths.push_back(
          {*box, class_id, annotation.area.value_or(box->width * box->height), annotation.is_crowd});
      if (shapes_)
        shapes_->add_annotation(annotation, size,
                                entry.shape_truths.emplace_back(entry.ground_truths.back()));
    }
  }
  // The file's other images are trained on, so they do not count as missed.
  if (examples_.is_share) std::erase_if(entries, [](const Entry& entry) { return entry.example < 0; });
  add_source(std::move(entries), std::move(categories));
}

void CocoResults::add_other_images() {
  std::vector<Entry> entries;
  std::vector<std::string> names;
  for (int index = 0; index < std::ssize(examples_); ++index) {
    const Example& example = examples_[index];
    if (example.coco_file >= 0) continue;
    names.push_back(plain_name(example));
    Entry& entry = entries.emplace_back(Entry{"", index});
    const Instances truth = ground_truth_of(example);
    for (size_t i = 0; i < truth.size(); ++i) {
      const FloatBox box = box_in_label_frame(truth.boxes[i].as<float>(), example);
      entry.ground_truths.push_back({.box = {box.left, box.top, box.width(), box.height()},
                                     .class_id = truth.classes[i],
                                     .area = box.area(),
                                     .is_difficult = truth.is_difficult(i)});
      if (shapes_)
        shapes_->add_label(truth, i, example, entry.shape_truths.emplace_back(entry.ground_truths.back()));
    }
  }
  if (entries.empty()) return;
  names = made_distinct(std::move(names));
  for (size_t i = 0; i < names.size(); ++i)
    entries[i].id = is_number(names[i]) ? names[i] : json_string(names[i]);

  std::vector<int64_t> categories(classes_);
  const fs::path folder = examples_[entries[0].example].image.parent_path().filename();
  const bool is_coco_itself = classes_ == 80 && (folder == "val2017" || folder == "test2017");
  std::iota(categories.begin(), categories.end(), is_coco_itself ? 1 : 0);
  // COCO numbers its 80 classes from 1 to 90.
  for (int64_t& id : categories) {
    for (const int unused : {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}) {
      if (is_coco_itself && id >= unused) ++id;
    }
  }
  add_source(std::move(entries), std::move(categories));
}

void CocoResults::add_source(std::vector<Entry> entries, std::vector<int64_t> categories) {
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
    return std::pair(entry.id.starts_with('"') ? 0 : entry.id.size(), std::string_view(entry.id));
  });
  sources_.push_back({images_.size(), images_.size() + entries.size(), std::move(categories)});
  for (Entry& entry : entries) {
    if (entry.example >= 0) places_[entry.example] = static_cast<int>(images_.size());
    ids_.push_back(std::move(entry.id));
    images_.push_back({std::move(entry.ground_truths), {}});
    shape_truths_.push_back(std::move(entry.shape_truths));
  }
}

void CocoResults::keep_classes(std::span<const int> classes) {
  const auto is_other = [&](const CocoGroundTruth& one) {
    return !std::ranges::binary_search(classes, one.class_id);
  };
  for (CocoImage& image : images_) std::erase_if(image.ground_truths, is_other);
  for (std::vector<CocoGroundTruth>& objects : shape_truths_) std::erase_if(objects, is_other);
}

// Scoring keeps a pointer to each detection, and an outcome for each range of sizes.
size_t CocoResults::detection_bytes() const {
  return 5 * sizeof(CocoDetection) + (shapes_ ? shapes_->detection_bytes() : 0);
}

void CocoResults::add(int example, const Instances& detections) {
  std::vector<CocoDetection>& kept = images_[places_[example]].detections;
  kept.reserve(detections.size());
  // COCO has its own rule for the crowds of a class.
  Instances truth = examples_[example].unlabelled.empty() ? Instances() : ground_truth_of(examples_[example]);
  std::erase_if(truth.unlabelled,
                [](const auto& region) { return region.cause == UnlabelledRegion::Cause::crowd; });
  for (size_t i = 0; i < detections.size(); ++i) {
    const FloatBox box = box_in_label_frame(detections.boxes[i].as<float>(), examples_[example]);
    kept.push_back({{rounded(box.left, 1e3), rounded(box.top, 1e3), rounded(box.width(), 1e3),
                     rounded(box.height(), 1e3)},
                    detections.classes[i],
                    rounded(detections.scores[i], 1e5)});
    kept.back().is_excused = is_excused(truth, detections, i);
    if (shapes_) shapes_->add_detection(detections, i, examples_[example], kept.back());
  }
}

void CocoResults::leave_out(int example) {
  if (examples_[example].coco_file >= 0) return;
  images_[places_[example]].ground_truths.clear();
  shape_truths_[places_[example]].clear();
}

std::vector<std::string> CocoResults::file_names(const std::string& stem) const {
  std::vector<std::string> names;
  for (size_t source = 1; source <= sources_.size(); ++source)
    names.push_back(
        fmt::format("{}_predictions{}.json", stem, sources_.size() > 1 ? fmt::format("_{}", source) : ""));
  return names;
}

void CocoResults::save(OutputFolder& folder, const std::string& stem) const {
  const std::vector<std::string> names = file_names(stem);
  for (size_t source = 0; source < sources_.size(); ++source) {
    OutputFolder::Draft draft = folder.draft(names[source]);
    save_source(sources_[source], draft.path());
    draft.commit();
  }
}

void CocoResults::save_source(const Source& source, const fs::path& path) const {
  write_file(path, [&](const Append& append) {
    append("[", {});
    const char* separator = "\n";
    for (size_t image = source.first; image < source.end; ++image) {
      for (const CocoDetection& detection : images_[image].detections) {
        const CocoBox& box = detection.box;
        const int64_t category = source.categories.at(detection.class_id);
        if (category < 0) continue;
        append(
            fmt::format(R"({}{{"image_id": {}, "category_id": {}, "bbox": [{}, {}, {}, {}], "score": {}{}}})",
                        std::exchange(separator, ",\n"), ids_[image], category, box.left, box.top, box.width,
                        box.height, detection.score, shapes_ ? ", " + shapes_->json_members(detection) : ""),
            {});
      }
    }
    append("\n]\n", {});
  });
}

std::vector<CocoScores> CocoResults::score(const ThreadPool& threads) {
  std::vector<CocoScores> scores;
  if (!shapes_ || shapes_->has_upright_boxes())
    scores.push_back({"", coco_metrics(images_, classes_, threads)});
  if (!shapes_) return scores;
  for (size_t i = 0; i < images_.size(); ++i) images_[i].ground_truths = std::move(shape_truths_[i]);
  const auto similarity = std::bind_front(&CocoShapes::similarity, shapes_.get());
  scores.push_back(
      {shapes_->group(), coco_metrics(images_, classes_, threads, shapes_->protocol(), similarity)});
  return scores;
}

}  // namespace yoke
