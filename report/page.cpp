#include "report/page.h"

#include <glib.h>

#include <algorithm>
#include <numbers>

#include "data/read/text_lines.h"
#include "engine/error.h"
#include "engine/io/quoting.h"
#include "report/caption_places.h"
#include "tasks/class_columns.h"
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
figure rect { fill: none; stroke: currentColor; stroke-width: 1.5; vector-effect: non-scaling-stroke }
figure text { fill: currentColor; stroke: #000; paint-order: stroke; pointer-events: none }
label { cursor: zoom-in }
label input { position: absolute; opacity: 0 }
input:focus-visible + span > * { outline: 2px solid #1f77b4 }
:checked + span { position: fixed; inset: 0; z-index: 1; display: flex; overflow: auto; background: #111; cursor: zoom-out }
:checked + span > * { flex: none; margin: auto; width: var(--full); max-width: none }
.opened, :checked + span .closed { display: none }
:checked + span .opened { display: inline }
.right { color: #3ddc6a }
.wrong { color: #ff5c5c }
.missed { color: #ffd23c }
.missed rect { stroke-dasharray: 5 3 }
)";

constexpr size_t most_boxes_shown = 200;
/// Smaller images are enlarged when they are opened.
constexpr int least_opened_side = 1000;

std::string jpeg_address(const std::string& jpeg) {
  char* text = g_base64_encode(reinterpret_cast<const guchar*>(jpeg.data()), jpeg.size());
  std::string address = std::string("data:image/jpeg;base64,") + text;
  g_free(text);
  return address;
}

/// In font sizes. The reader's fonts are unknown, so it is an estimate.
float estimated_width(const std::string& text) {
  float width = 0;
  for (const char* at = text.c_str(); *at != 0; at = g_utf8_next_char(at)) {
    const gunichar letter = g_utf8_get_char(at);
    if (g_unichar_iszerowidth(letter)) continue;
    width += g_unichar_iswide(letter) ? 1 : g_unichar_isupper(letter) ? 0.7F : 0.58F;
  }
  return width;
}

/// The captions that there is room for in an image of `size`, when it is shown `zoom` times as large. A
/// thumbnail, whose zoom is 1, names only mistakes, and only objects that are larger than their names.
std::string captions_svg(std::span<const Page::Outline> boxes, cv::Size2f size, float scale, float zoom) {
  const float font_size = 11 / zoom;
  std::vector<cv::Rect2f> objects;
  for (const Page::Outline& one : boxes) {
    const auto [left, top, right, bottom] = one.geometry.box.as<float>();
    objects.emplace_back(cv::Point2f(left, top) * scale, cv::Point2f(right, bottom) * scale);
  }
  CaptionPlaces places(size, objects);
  std::string svg;
  for (size_t i = 0; i < boxes.size(); ++i) {
    const Page::Outline& one = boxes[i];
    const cv::Size2f caption = cv::Size2f(estimated_width(one.text), 1.3F) * font_size;
    if (zoom == 1 && (one.kind == "right" || objects[i].area() < caption.area())) continue;
    cv::Rect2f beside = objects[i];
    if (const auto& rotated = one.geometry.rotated) {
      // Its bounds can be far from its outline, so the caption goes by its top corner.
      const auto [x, y] = std::ranges::min(rotated->polygon(), {}, [](const auto& at) { return at[1]; });
      beside = {cv::Point2f(cv::Point2d(x, y)) * scale, cv::Size2f()};
    }
    if (const auto corner = places.take(beside, caption)) {
      svg += fmt::format(R"(<text class="{}" x="{:.1f}" y="{:.1f}">{}</text>)", one.kind, corner->x,
                         corner->y + font_size, markup_text(one.text));
    }
  }
  return fmt::format(R"(<g font-size="{:.2f}" stroke-width="{:.2f}">{}</g>)", font_size, 3 / zoom, svg);
}

/// A click opens the picture at `full_width` pixels, and another closes it. A checkbox does that with no
/// script.
std::string openable(const std::string& picture, const std::string& full_width) {
  return fmt::format(R"(<label><input type="checkbox" aria-label="Show at full size">)"
                     R"(<span style="--full: {}">{}</span></label>)",
                     full_width, picture);
}

/// A thumbnail of `size` that opens `zoom` times as large. The boxes are multiplied by `scale`.
std::string outlined_picture(const std::string& jpeg, std::span<const Page::Outline> boxes, cv::Size2f size,
                             float scale, float zoom) {
  std::string svg =
      fmt::format(R"(<svg viewBox="0 0 {0:.1f} {1:.1f}" width="{0:.1f}">)"
                  R"(<image width="{0:.1f}" height="{1:.1f}" preserveAspectRatio="none" href="{2}"/>)",
                  size.width, size.height, jpeg_address(jpeg));
  for (size_t i = boxes.size(); i-- > 0;) svg += boxes[i].svg(scale);
  svg += fmt::format(R"(<g class="closed">{}</g><g class="opened">{}</g></svg>)",
                     captions_svg(boxes, size, scale, 1), captions_svg(boxes, size, scale, zoom));
  return openable(svg, fmt::format("{:.0f}px", size.width * zoom));
}

/// The mistakes come first.
std::vector<Page::Outline> outlines_of(const ResultFormat& format, const Pairing& pairing,
                                       const Instances& detections, const Instances& ground_truth,
                                       const std::vector<std::string>& names) {
  const auto name = [&](int id) { return shortened(names[id], 24) + "\u200e"; };
  std::vector<Page::Outline> boxes;
  for (size_t i = 0; i < detections.size(); ++i) {
    if (pairing.is_excused[i]) continue;
    const int predicted = detections.classes[i];
    const int real = pairing.partners[i] < 0 ? -1 : ground_truth.classes[pairing.partners[i]];
    boxes.push_back({real == predicted ? "right" : "wrong", format.geometry(detections, i),
                     fmt::format("{} {:.2f}", name(predicted), detections.scores[i])});
    if (real >= 0 && real != predicted) boxes.back().text += ", is " + name(real);
  }
  for (const int real : pairing.missed)
    boxes.push_back({"missed", format.geometry(ground_truth, real), name(ground_truth.classes[real])});
  std::stable_partition(boxes.begin(), boxes.end(),
                        [](const Page::Outline& one) { return one.kind != "right"; });
  return boxes;
}

}  // namespace

std::string Page::Outline::rectangle(double scale) const {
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

std::string Page::Outline::svg(float scale) const {
  return fmt::format(R"(<g class="{}" pointer-events="all"{}><title>{}</title>{}</g>)", kind,
                     is_faint ? R"( opacity="0.5")" : "", markup_text(text), rectangle(scale));
}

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
  const std::string image =
      fmt::format(R"(<img alt="{}" src="{}">)", markup_text(description), jpeg_address(jpeg));
  html_ += openable(image, "auto") + "\n";
}

void Page::add_headline(const MetricValues& scores) {
  for (const MetricValue& score : main_scores_first(scores))
    html_ += fmt::format("<dl><dt>{}</dt><dd>{:.3f}</dd></dl>\n", markup_text(spelled_out_label(score)),
                         score.value);
}

void Page::add_class_table(const Metrics& metrics, const std::vector<std::string>& names) {
  const auto columns = class_columns(metrics).scores;
  html_ +=
      fmt::format("<div class=\"table\"><table>\n<tr><th>Class<th>{}<th>Precision<th>Recall<th>{}<th>{}\n",
                  metrics.counts_images ? "Images" : "Boxes", columns[2].heading, columns[3].heading);
  for (size_t id = 0; id < names.size(); ++id) {
    const Score& score = metrics.classes[id];
    if (score.boxes == 0) continue;
    html_ += fmt::format("<tr><td><bdi>{}</bdi><td>{}<td>{:.3f}<td>{:.3f}<td>{:.3f}<td>{:.3f}\n",
                         markup_text(names[id]), score.boxes, score.precision, score.recall,
                         score.*columns[2].value, score.*columns[3].value);
  }
  html_ += "</table></div>\n";
}

void Page::add_mistakes(const ResultFormat& format, const Example& example, const std::string& jpeg,
                        const Instances& detections, const std::vector<std::string>& names) {
  const Instances ground_truth = ground_truth_of(example);
  const Pairing pairing(format, detections, ground_truth);
  const auto longer = static_cast<float>(std::max(example.width, example.height));
  const float scale = thumbnail_side / longer;
  const cv::Size2f size = cv::Size2f(cv::Size(example.width, example.height)) * scale;
  const float zoom = std::clamp<float>(longer, least_opened_side, largest_side) / thumbnail_side;
  std::vector<Page::Outline> boxes = outlines_of(format, pairing, detections, ground_truth, names);
  boxes.resize(std::min(boxes.size(), most_boxes_shown));
  const std::string mistakes =
      !format.locates_objects()
          ? markup_text(boxes.at(0).text)
          : fmt::format("{} missed, {} false, {} of the wrong class", pairing.missed.size(),
                        pairing.false_detections, pairing.wrong_classes);
  html_ += fmt::format("<figure>{}<figcaption><bdi>{}</bdi><br>{}</figcaption></figure>\n",
                       outlined_picture(jpeg, boxes, size, scale, zoom),
                       markup_text(as_utf8(example.image.filename())), mistakes);
}

void Page::add_crop(const std::string& jpeg, const cv::Rect& area, std::vector<Outline> outlines,
                    const std::string& heading, const std::vector<std::string>& lines) {
  for (Outline& outline : outlines) {
    auto& [left, top, right, bottom] = outline.geometry.box;
    outline.geometry.box = {left - area.x, top - area.y, right - area.x, bottom - area.y};
    if (auto& rotated = outline.geometry.rotated) {
      rotated->x -= area.x;
      rotated->y -= area.y;
    }
  }
  const float scale = thumbnail_side / static_cast<float>(std::max(area.width, area.height));
  html_ += fmt::format("<figure>{}<figcaption><b>{}</b>",
                       outlined_picture(jpeg, outlines, cv::Size2f(area.size()) * scale, scale,
                                        static_cast<float>(least_opened_side) / thumbnail_side),
                       markup_text(heading));
  for (const std::string& line : lines) html_ += fmt::format("<br><bdi>{}</bdi>", markup_text(line));
  html_ += "</figcaption></figure>\n";
}

}  // namespace yoke
