#include "report/page.h"

#include <glib.h>

#include <algorithm>
#include <numbers>

#include "data/read/text_lines.h"
#include "engine/error.h"
#include "engine/io/quoting.h"
#include "train/score_text.h"

namespace yoke {
namespace {

constexpr const char* style = R"(
body { font: 15px/1.4 "DejaVu Sans", system-ui, sans-serif; color: #222; background: #fff; max-width: 1240px;
       margin: 24px auto; padding: 0 16px; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 26px }
h2 { margin: 32px 0 4px; padding-top: 12px; border-top: 1px solid #ddd; font-size: 19px }
p, figcaption, dt { margin: 4px 0 12px; color: #555 }
body > div { display: flex; flex-wrap: wrap; gap: 16px; align-items: flex-start }
svg, img { max-width: 100%; height: auto }
dl { margin: 0; padding: 10px 20px; min-width: 110px; border-radius: 6px; background: #f2f5f9 }
dt { margin: 0 }
dd { margin: 0; font-size: 28px }
.table { max-height: 540px; overflow: auto }
table { border-collapse: collapse; overflow-wrap: normal }
th, td { padding: 3px 12px; text-align: right; border-bottom: 1px solid #e8e8e8 }
th { position: sticky; top: 0; background: #f2f5f9 }
th:first-child, td:first-child { text-align: left }
figure { margin: 0; width: 400px; max-width: 100%; font-size: 13px }
figure rect { fill: none; stroke: currentColor; stroke-width: 1.5 }
figure text { fill: currentColor; stroke: #000; stroke-width: 3; paint-order: stroke; font-size: 11px }
.right { color: #3ddc6a }
.wrong { color: #ff5c5c }
.missed { color: #ffd23c }
.missed rect { stroke-dasharray: 5 3 }
)";

constexpr int most_boxes_shown = 200;
/// Beyond this many, names would hide the image, and show only under the pointer.
constexpr int most_names_shown = 30;

std::string jpeg_address(const std::string& jpeg) {
  char* text = g_base64_encode(reinterpret_cast<const guchar*>(jpeg.data()), jpeg.size());
  std::string address = std::string("data:image/jpeg;base64,") + text;
  g_free(text);
  return address;
}

struct Outlined {
  std::string_view kind;
  ObjectGeometry geometry;
  std::string text;

  std::string rectangle(double scale) const {
    const std::optional<RotatedBox>& rotated = geometry.rotated;
    const BoundingBox box =
        rotated ? BoundingBox::around(rotated->x, rotated->y, rotated->width, rotated->height) : geometry.box;
    const std::string turn =
        rotated ? fmt::format(R"svg( transform="rotate({:.1f} {:.1f} {:.1f})")svg",
                              rotated->angle * 180 / std::numbers::pi, rotated->x * scale, rotated->y * scale)
                : "";
    return fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"{}/>)", box.left * scale,
                       box.top * scale, box.width() * scale, box.height() * scale, turn);
  }

  std::string svg(float scale, bool shows_text) const {
    const FloatBox box = geometry.box.as<float>();
    const float x = box.left * scale;
    const float y = box.top * scale;
    const std::string words = markup_text(text);
    const bool is_at_right = x > 0.7 * Page::thumbnail_side;
    const std::string tag = fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)",
                                        is_at_right ? box.right * scale - 2 : x + 2, std::max(y - 3, 11.0F),
                                        is_at_right ? "end" : "start", words);
    return fmt::format(R"(<g class="{}" pointer-events="all"><title>{}</title>{}{}</g>)", kind, words,
                       rectangle(scale), shows_text ? tag : "");
  }
};

/// The mistakes come first.
std::vector<Outlined> outlines_of(const ResultFormat& format, const Pairing& pairing,
                                  const Instances& detections, const Instances& ground_truth,
                                  const std::vector<std::string>& names) {
  const auto name = [&](int id) { return shortened(names[id], 24) + "\u200e"; };
  std::vector<Outlined> boxes;
  for (size_t i = 0; i < detections.size(); ++i) {
    const int predicted = detections.classes[i];
    const int real = pairing.partners[i] < 0 ? -1 : ground_truth.classes[pairing.partners[i]];
    boxes.push_back({real == predicted ? "right" : "wrong", format.geometry(detections, i),
                     fmt::format("{} {:.2f}", name(predicted), detections.scores[i])});
    if (real >= 0 && real != predicted) boxes.back().text += ", is " + name(real);
  }
  for (const int real : pairing.missed)
    boxes.push_back({"missed", format.geometry(ground_truth, real), name(ground_truth.classes[real])});
  std::stable_partition(boxes.begin(), boxes.end(), [](const Outlined& one) { return one.kind != "right"; });
  return boxes;
}

}  // namespace

Page::Page(const std::string& title, const std::string& subtitle)
    : html_(fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{0}</title>
<style>{2}</style>
<h1>{0}</h1>
<p>{1}</p>
<div>
)",
                        markup_text(title), markup_text(subtitle), style)) {}

void Page::section(const std::string& heading, const std::string& explanation) {
  html_ +=
      fmt::format("</div>\n<h2>{}</h2>\n<p>{}</p>\n<div>\n", markup_text(heading), markup_text(explanation));
}

void Page::add_jpeg(const std::string& jpeg, const std::string& description) {
  html_ += fmt::format("<img alt=\"{}\" src=\"{}\">\n", markup_text(description), jpeg_address(jpeg));
}

void Page::add_headline(const MetricValues& scores) {
  for (const MetricValue& score : main_scores_first(scores))
    html_ += fmt::format("<dl><dt>{}</dt><dd>{:.3f}</dd></dl>\n", markup_text(spelled_out_label(score)),
                         score.value);
}

void Page::add_class_table(const Metrics& metrics, const std::vector<std::string>& names) {
  html_ +=
      "<div class=\"table\"><table>\n<tr><th>Class<th>Boxes<th>Precision<th>Recall<th>mAP50<th>mAP50-95\n";
  for (size_t id = 0; id < names.size(); ++id) {
    const Score& score = metrics.classes[id];
    if (score.boxes == 0) continue;
    html_ +=
        fmt::format("<tr><td><bdi>{}</bdi><td>{}<td>{:.3f}<td>{:.3f}<td>{:.3f}<td>{:.3f}\n",
                    markup_text(names[id]), score.boxes, score.precision, score.recall, score.ap50, score.ap);
  }
  html_ += "</table></div>\n";
}

void Page::add_mistakes(const ResultFormat& format, const Example& example, const std::string& jpeg,
                        const Instances& detections, const std::vector<std::string>& names) {
  const Instances ground_truth = ground_truth_of(example);
  const Pairing pairing(format, detections, ground_truth);
  const float scale = thumbnail_side / static_cast<float>(std::max(example.width, example.height));
  html_ += fmt::format(R"(<figure><svg viewBox="0 0 {0:.1f} {1:.1f}" width="{0:.1f}">)"
                       R"(<image width="{0:.1f}" height="{1:.1f}" preserveAspectRatio="none" href="{2}"/>)",
                       example.width * scale, example.height * scale, jpeg_address(jpeg));
  const std::vector<Outlined> boxes = outlines_of(format, pairing, detections, ground_truth, names);
  for (size_t i = std::min<size_t>(boxes.size(), most_boxes_shown); i-- > 0;) {
    html_ += boxes[i].svg(scale, boxes[i].kind != "right" && pairing.mistakes() <= most_names_shown);
  }
  html_ += fmt::format(
      "</svg><figcaption><bdi>{}</bdi><br>{} missed, {} false, {} of the wrong class"
      "</figcaption></figure>\n",
      markup_text(as_utf8(example.image.filename())), pairing.missed.size(), pairing.false_detections,
      pairing.wrong_classes);
}

}  // namespace yoke
