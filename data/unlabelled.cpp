#include "data/unlabelled.h"

#include <algorithm>
#include <cmath>

#include "engine/io/files.h"

namespace yoke {
namespace {

/// In cells. An edge on a grid line must not mark the cell beyond it, however it was rounded.
constexpr double grid_line_tolerance = 1e-3;

/// The first of the `count` cells that a range touches, and the one after the last.
std::pair<int, int> touched_cells(double low, double high, int count) {
  const auto within = [&](double cell) { return static_cast<int>(std::clamp<double>(cell, 0, count)); };
  return {within(std::floor(low * count + grid_line_tolerance)),
          within(std::ceil(high * count - grid_line_tolerance))};
}

/// The least and the greatest x of an outline between two heights.
std::pair<double, double> reach_between(const Polygon& outline, double top, double bottom) {
  double left = INFINITY;
  double right = -left;
  for (size_t i = 0; i < outline.size(); ++i) {
    const auto [from_x, from_y] = outline[i];
    const auto [to_x, to_y] = outline[(i + 1) % outline.size()];
    // The ends of a level edge are also those of its neighbours.
    if (from_y == to_y || std::max(from_y, to_y) < top || std::min(from_y, to_y) > bottom) continue;
    for (const double y : {top, bottom}) {
      const double x = from_x + (to_x - from_x) * std::clamp((y - from_y) / (to_y - from_y), 0.0, 1.0);
      left = std::min(left, x);
      right = std::max(right, x);
    }
  }
  return {left, right};
}

}  // namespace

ClassList class_list(std::vector<int> ids) {
  std::ranges::sort(ids);
  return std::make_shared<const std::vector<int>>(std::move(ids));
}

UnlabelledRegion UnlabelledRegion::whole_image(ClassList classes) {
  return of_box(Cause::source, {0, 0, 1, 1}, std::move(classes));
}

UnlabelledRegion UnlabelledRegion::of_box(Cause cause, const BoundingBox& box, ClassList classes) {
  const auto [left, top, right, bottom] = box.as<float>();
  return {cause, {{left, top}, {right, top}, {right, bottom}, {left, bottom}}, std::move(classes)};
}

UnlabelledRegion UnlabelledRegion::of_label(Cause cause, const Label& label, ClassList classes) {
  return of_box(cause, BoundingBox::around(label.x, label.y, label.width, label.height), std::move(classes));
}

bool UnlabelledRegion::hides(int class_id) const {
  return !classes || std::ranges::binary_search(*classes, class_id);
}

BoundingBox UnlabelledRegion::bounds() const {
  if (outline.empty()) return {0, 0, 0, 0};
  const auto [left, right] = std::ranges::minmax(outline, {}, [](const auto& point) { return point[0]; });
  const auto [top, bottom] = std::ranges::minmax(outline, {}, [](const auto& point) { return point[1]; });
  return {left[0], top[1], right[0], bottom[1]};
}

void draw_unlabelled(std::span<const UnlabelledRegion> regions, int rows, int columns,
                     std::span<int32_t> bits) {
  const size_t words = bits.size() / rows / columns;
  std::vector<int32_t> own;
  for (const UnlabelledRegion& region : regions) {
    own.assign(words, region.classes ? 0 : -1);
    if (region.classes) {
      for (const int id : *region.classes) own.at(id / 32) |= static_cast<int32_t>(1U << id % 32);
    }
    const BoundingBox box = region.bounds();
    const auto [first_row, end_row] = touched_cells(box.top, box.bottom, rows);
    for (int row = first_row; row < end_row; ++row) {
      const auto [left, right] = reach_between(region.outline, 1.0 * row / rows, (row + 1.0) / rows);
      const auto [first, end] = touched_cells(left, right, columns);
      int32_t* line = bits.data() + words * row * columns;
      for (size_t word = 0; word < words; ++word) {
        const int32_t marks = own[word];
        for (int column = first; marks != 0 && column < end; ++column) line[column * words + word] |= marks;
      }
    }
  }
}

uint64_t digest_of_unlabelled(std::span<const UnlabelledRegion> regions, uint64_t seed) {
  using enum UnlabelledRegion::Cause;
  for (const UnlabelledRegion& region : regions) {
    if (region.cause != source && region.cause != ignored) continue;
    seed = digest_of(std::as_bytes(std::span(region.outline)), seed);
    if (region.classes) seed = digest_of(std::as_bytes(std::span(*region.classes)), seed);
  }
  return seed;
}

}  // namespace yoke
