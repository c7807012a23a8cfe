#pragma once

#include <memory>

#include "data/dataset.h"
#include "data/read/label_file.h"
#include "engine/io/output_folder.h"
#include "tasks/detect/coco_metrics.h"

namespace yoke {

class CocoShapes;

/// A split's detections in COCO's terms. They are rounded as its results files are, and COCO labels are taken
/// from their file as they stand, so that scoring the two files elsewhere gives the same numbers.
class CocoResults {
 public:
  CocoResults(const Split& examples, const LabelScheme& scheme, std::shared_ptr<CocoShapes> shapes = nullptr);

  /// The most that one detection takes, also while it is scored.
  size_t detection_bytes() const;
  /// Drops the labelled objects of all other classes. `classes` is sorted.
  void keep_classes(std::span<const int> classes);
  void add(int example, const Instances& detections);
  /// For an image that could not be read. A file of annotations still counts its objects as missed.
  void leave_out(int example);
  /// Ids mean something only within one file of annotations, so each of those gets a file of results.
  std::vector<std::string> file_names(const std::string& stem) const;
  void save(OutputFolder& folder, const std::string& stem) const;
  /// Of the boxes, and then of any other shapes. Call it last, since it changes the ground truth.
  std::vector<CocoScores> score(const ThreadPool& threads);

 private:
  /// The images of one file of annotations, or all those that have other labels.
  struct Source {
    /// Within `images_`.
    size_t first, end;
    /// For each class; -1 if the file does not have it.
    std::vector<int64_t> categories;
  };
  struct Entry;

  void add_coco_file(int file, const LabelScheme& scheme);
  void add_other_images();
  void add_source(std::vector<Entry> entries, std::vector<int64_t> categories);
  void save_source(const Source& source, const fs::path& path) const;

  const Split& examples_;
  int classes_;
  std::shared_ptr<CocoShapes> shapes_;
  std::vector<Source> sources_;
  /// Within a source, in the order of their ids, which are JSON text.
  std::vector<CocoImage> images_;
  std::vector<std::string> ids_;
  /// For each of `images_`, its ground truth as the metrics of the shapes see it.
  std::vector<std::vector<CocoGroundTruth>> shape_truths_;
  /// For each example.
  std::vector<int> places_;
};

}  // namespace yoke
