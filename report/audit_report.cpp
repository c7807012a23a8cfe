#include "report/audit_report.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <map>

#include "data/read/text_lines.h"
#include "infer/audit/evidence.h"
#include "report/csv_cell.h"
#include "report/page.h"
#include "report/pictures.h"
#include "report/score_tables.h"

namespace yoke {
namespace {

/// The longer side of a stored crop, which bounds the page's size.
constexpr int suspect_crop_side = 480;
constexpr size_t most_neighbours_shown = 40;

/// A square around the label and the prediction, with room to see their surroundings, cut to the image.
cv::Rect review_area(const Suspect& suspect, const Example& example) {
  constexpr double least_side = 96, margin = 1.6;
  const BoundingBox& first = suspect.subject().box;
  const BoundingBox& second = suspect.prediction ? suspect.prediction->box : first;
  const BoundingBox both{std::min(first.left, second.left), std::min(first.top, second.top),
                         std::max(first.right, second.right), std::max(first.bottom, second.bottom)};
  const double side = std::max(margin * std::max(both.width(), both.height()), least_side);
  const auto range = [&](double centre, int limit) {
    const auto length = static_cast<int>(std::min<double>(side, limit));
    return std::pair(static_cast<int>(std::clamp<double>(centre - length / 2.0, 0, limit - length)), length);
  };
  const auto [left, width] = range(both.centre_x(), example.width);
  const auto [top, height] = range(both.centre_y(), example.height);
  return {left, top, width, height};
}

double crop_scale(const cv::Rect& area) {
  return std::min(1.0, static_cast<double>(suspect_crop_side) / std::max(area.width, area.height));
}

/// `picture` is the example's whole image, at any scale.
std::string crop_jpeg(const cv::Mat& picture, const Example& example, const cv::Rect& area) {
  const auto range = [](int start, int length, int whole, int scaled) {
    const double scale = static_cast<double>(scaled) / whole;
    const int first = std::min(cvRound(start * scale), scaled - 1);
    return cv::Range(first, std::clamp(cvRound((start + length) * scale), first + 1, scaled));
  };
  const cv::Mat part = picture(range(area.y, area.height, example.height, picture.rows),
                               range(area.x, area.width, example.width, picture.cols));
  const cv::Size size(cv::Size2d(area.size()) * crop_scale(area));
  cv::Mat crop;
  cv::resize(part, crop, {std::max(size.width, 1), std::max(size.height, 1)}, 0, 0, cv::INTER_AREA);
  return encode_picture("crop.jpg", crop);
}

/// Decodes each image once, however many suspects it has.
std::vector<std::string> suspect_crops(const Split& examples, std::span<const Suspect> suspects,
                                       bool saves_memory) {
  std::map<int, std::vector<size_t>> by_example;
  for (size_t i = 0; i < suspects.size(); ++i) by_example[suspects[i].example].push_back(i);
  std::vector<std::string> jpegs(suspects.size());
  for (const auto& [index, own] : by_example) {
    const Example& example = examples[index];
    double scale = 0;
    for (const size_t i : own) scale = std::max(scale, crop_scale(review_area(suspects[i], example)));
    const int side = cvCeil(scale * std::max(example.width, example.height));
    const cv::Mat picture = thumbnail(example, saves_memory ? std::min(side, Page::largest_side) : side);
    for (const size_t i : own) jpegs[i] = crop_jpeg(picture, example, review_area(suspects[i], example));
  }
  return jpegs;
}

/// The label and the prediction, and then the other labels in the area.
std::vector<Page::Outline> suspect_outlines(const AuditReport& report, const Suspect& suspect,
                                            const cv::Rect& area) {
  if (!report.format.locates_objects()) return {};
  const auto name = [&](int id) { return shortened(report.names[id], 24) + "\u200e"; };
  std::vector<Page::Outline> outlines;
  if (const auto& label = suspect.label)
    outlines.push_back({"missed", {label->box, label->rotated}, "label: " + name(label->class_id)});
  if (const auto& found = suspect.prediction) {
    outlines.push_back({"wrong",
                        {found->box, found->rotated},
                        fmt::format("{} {:.2f}", name(found->class_id), found->confidence)});
  }
  const Instances labels = ground_truth_of(report.examples[suspect.example]);
  const BoundingBox shown = BasicBox<int>{area.x, area.y, area.br().x, area.br().y}.as<double>();
  for (size_t i = 0; i < labels.size() && outlines.size() < most_neighbours_shown; ++i) {
    const ObjectGeometry geometry = report.format.geometry(labels, i);
    const bool is_suspect =
        suspect.label && suspect.label->box == geometry.box && suspect.label->class_id == labels.classes[i];
    if (!is_suspect && iou(geometry.box, shown) > 0)
      outlines.push_back({"right", {geometry.box, geometry.rotated}, name(labels.classes[i]), true});
  }
  return outlines;
}

std::string corner_cells(const BoundingBox& box) {
  return fmt::format("{:.1f},{:.1f},{:.1f},{:.1f}", box.left, box.top, box.right, box.bottom);
}

}  // namespace

std::string counted_kinds(std::span<const Suspect> suspects) {
  std::string text;
  for (const LabelError kind : label_errors) {
    text += fmt::format("{}{} {}",
                        text.empty()                  ? ""
                        : kind == label_errors.back() ? " and "
                                                      : ", ",
                        std::ranges::count(suspects, kind, &Suspect::kind), name_of(kind));
  }
  return text;
}

size_t AuditReport::page_bytes(int most_shown) {
  // A crop is held as a JPEG and as text, and the page is copied as it grows.
  constexpr size_t bytes_per_crop = 300 << 10;
  return size_t{3} * Page::largest_side * Page::largest_side + most_shown * bytes_per_crop;
}

std::string AuditReport::table() const {
  const fs::path here = fs::current_path();
  std::string csv =
      "rank,path,kind,score,x1,y1,x2,y2,label,prediction,confidence,predicted_x1,predicted_y1,predicted_x2,"
      "predicted_y2\n";
  for (size_t i = 0; i < suspects.size(); ++i) {
    const Suspect& suspect = suspects[i];
    const auto& found = suspect.prediction;
    csv += fmt::format("{},{},{},{:.4f},{},{},{}\n", i + 1,
                       csv_cell(shown_path(examples[suspect.example].image, here)), name_of(suspect.kind),
                       suspect.score, corner_cells(suspect.subject().box),
                       suspect.label ? csv_cell(names[suspect.label->class_id]) : "",
                       found ? fmt::format("{},{:.3f},{}", csv_cell(names[found->class_id]),
                                           found->confidence, corner_cells(found->box))
                             : ",,,,,");
  }
  return csv;
}

std::string AuditReport::describe(const Suspect& suspect) const {
  const std::string labelled = suspect.label ? shortened(names[suspect.label->class_id], 40) : "";
  if (suspect.is_repeat) return fmt::format("labelled {} twice", labelled);
  if (!suspect.prediction) return fmt::format("labelled {}, where the model sees none", labelled);
  const AuditedObject& found = *suspect.prediction;
  if (suspect.kind == LabelError::loose) {
    return fmt::format("labelled {}, with an IoU of {:.2f} with the model's box ({:.2f})", labelled,
                       overlap_of(*suspect.label, found), found.confidence);
  }
  return fmt::format("{}, but the model sees {} ({:.2f})",
                     suspect.label ? "labelled " + labelled : "no label",
                     shortened(names[found.class_id], 40), found.confidence);
}

std::string AuditReport::page(const std::string& subtitle, int most_shown, bool saves_memory) const {
  const std::span<const Suspect> shown = suspects.first(std::min<size_t>(suspects.size(), most_shown));
  Page page("Likely label errors", subtitle);
  if (suspects.empty()) {
    page.section("No suspects", "The model disputes none of the labels.");
    return std::move(page).finish();
  }
  page.section(
      shown.size() < suspects.size()
          ? fmt::format("The first {} of {} suspects", shown.size(), suspects.size())
          : "Every suspect, the most likely first",
      format.locates_objects()
          ? fmt::format("In all there are {}. Dashed yellow is the label in doubt, red is the model's "
                        "prediction, and green are the other labels. Click a picture to enlarge it.",
                        counted_kinds(suspects))
          : "Click a picture to enlarge it.");
  const std::vector<std::string> jpegs = suspect_crops(examples, shown, saves_memory);
  const fs::path here = fs::current_path();
  for (size_t i = 0; i < shown.size(); ++i) {
    const Suspect& suspect = shown[i];
    const Example& example = examples[suspect.example];
    const cv::Rect area = review_area(suspect, example);
    page.add_crop(jpegs[i], area, suspect_outlines(*this, suspect, area),
                  fmt::format("{}. {}, score {:.2f}", i + 1, name_of(suspect.kind), suspect.score),
                  {describe(suspect), as_utf8(shown_path(example.image, here))});
  }
  return std::move(page).finish();
}

}  // namespace yoke
