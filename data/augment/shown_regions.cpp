#include "data/augment/shown_regions.h"

#include <algorithm>

namespace yoke {
namespace {

/// Adds what `area` of the frame shows of a layer's regions.
void add_layer_regions(const ImageLayer& layer, const Example& example, cv::Size frame, const cv::Rect& area,
                       std::vector<UnlabelledRegion>& shown) {
  if (example.unlabelled.empty()) return;
  const LayerView view(layer, frame);
  if (view.visible().empty()) return;
  for (const UnlabelledRegion& region : example.unlabelled) {
    const auto add = [&](const Polygon& outline) {
      Contour part = clipped(view.shown_part(outline), half_planes_of(area));
      if (part.size() < 3) return;
      for (cv::Point2d& point : part) point = {point.x / frame.width, point.y / frame.height};
      shown.push_back({region.cause, to_polygon(part), region.classes});
    };
    if (layer.masks.empty()) add(region.outline);
    const BoundingBox box = region.bounds();
    for (const Polygon* mask : layer.masks)
      add(to_polygon(
          clipped(to_contour(*mask), half_planes_of({box.left, box.top, box.width(), box.height()}))));
  }
}

/// The classes that the source of every one of these images lacks.
std::vector<int> lacking_in_all(const std::vector<ImageLayer>& layers, const Split& examples) {
  std::vector<int> common;
  for (const ImageLayer& layer : layers) {
    const std::vector<UnlabelledRegion>& regions = examples[layer.example].unlabelled;
    const auto own = std::ranges::find(regions, UnlabelledRegion::Cause::source, &UnlabelledRegion::cause);
    if (own == regions.end() || !own->classes) return {};
    if (&layer == layers.data()) common = *own->classes;
    std::erase_if(common, [&](int id) { return !own->hides(id); });
  }
  return common;
}

}  // namespace

std::vector<UnlabelledRegion> shown_regions(const Painting& painting, const Split& examples, cv::Size frame) {
  std::vector<UnlabelledRegion> shown;
  for (const auto* layers : {&painting.layers, &painting.mixed, &painting.cut, &painting.pasted}) {
    const cv::Rect area = layers == &painting.cut ? painting.cut_area : cv::Rect({}, frame);
    for (const ImageLayer& layer : *layers)
      add_layer_regions(layer, examples[layer.example], frame, area, shown);
  }
  // Otherwise a class would be pushed down by the padding, in a sample that cannot raise it.
  if (std::vector<int> lacking = lacking_in_all(painting.layers, examples); !lacking.empty())
    shown.push_back(UnlabelledRegion::whole_image(class_list(std::move(lacking))));
  return shown;
}

}  // namespace yoke
