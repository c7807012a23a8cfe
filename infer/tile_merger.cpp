#include "infer/tile_merger.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "data/geometry/contour.h"
#include "data/geometry/mask_joining.h"
#include "data/letterbox.h"

namespace yoke {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();
/// Of a tile's side. A predicted box seldom ends exactly at the edge that cuts its object.
constexpr double cut_margin = 1.0 / 80;
/// Above this agreement, the objects of two tiles are one.
constexpr double least_agreement = 0.5, clear_agreement = 0.8;
/// A cut object's score counts for this much when the better of two is chosen.
constexpr float cut_preference = 0.75F;
/// A cut object that has this much of its box in a larger object is a part of that.
constexpr double least_containment = 0.8;
/// Up to this multiple of a level's least object, which is 60% of a finer tile's side, the finer level must
/// agree. A model draws too large a box around a speck that is smaller than anything it was trained on.
constexpr double doubtful_sizes = 4;

struct BoxSide {
  double BoundingBox::*own;
  double BoundingBox::*opposite;
  /// The direction that leads out of the box.
  double outwards;

  /// How far `a` reaches past `b` on this side.
  double reach(const BoundingBox& a, const BoundingBox& b) const { return outwards * (a.*own - b.*own); }
};
constexpr std::array<BoxSide, 4> box_sides{{{&BoundingBox::left, &BoundingBox::right, -1},
                                            {&BoundingBox::top, &BoundingBox::bottom, -1},
                                            {&BoundingBox::right, &BoundingBox::left, 1},
                                            {&BoundingBox::bottom, &BoundingBox::top, 1}}};

/// Its sides are negative if the boxes are apart.
BoundingBox common_part(const BoundingBox& a, const BoundingBox& b) {
  return {std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right),
          std::min(a.bottom, b.bottom)};
}

BoundingBox box_around_both(const BoundingBox& a, const BoundingBox& b) {
  return {std::min(a.left, b.left), std::min(a.top, b.top), std::max(a.right, b.right),
          std::max(a.bottom, b.bottom)};
}

bool has_area(const BoundingBox& box) {
  return box.width() > 0 && box.height() > 0;
}

BoundingBox upright_bounds(const Instances& objects, size_t index) {
  return objects.angles.empty() ? objects.boxes[index] : RotatedBox::of(objects, index).bounds();
}

std::array<HalfPlane, 4> half_planes_of(const RotatedBox& box) {
  const double cosine = std::cos(box.angle);
  const double sine = std::sin(box.angle);
  const auto within = [&](double x, double y, double side) {
    return HalfPlane(x, y, side / 2 - x * box.x - y * box.y);
  };
  return {within(cosine, sine, box.width), within(-cosine, -sine, box.width),
          within(-sine, cosine, box.height), within(sine, -cosine, box.height)};
}

Contour part_within(const RotatedBox& box, const BoundingBox& area) {
  const std::array<HalfPlane, 4> planes =
      yoke::half_planes_of(cv::Rect2d(area.left, area.top, area.width(), area.height()));
  return clipped(to_contour(box.polygon()), planes);
}

/// Where an object is cut. Nothing if another tile shows all that this one does of it.
std::optional<BoundingBox> seen_area(const Tile& tile, const BoundingBox& bounds) {
  if (!(std::max(bounds.width(), bounds.height()) >= tile.least_object)) return std::nullopt;
  const BoundingBox area = tile.area();
  const double margin = cut_margin * std::max(area.width(), area.height());
  BoundingBox seen{-unbounded, -unbounded, unbounded, unbounded};
  for (const BoxSide& side : box_sides) {
    if (std::isinf(tile.core.*side.own) || side.reach(bounds, area) < -margin) continue;
    if (side.outwards * (bounds.*side.opposite - tile.core.*side.own) > margin) return std::nullopt;
    seen.*side.own = area.*side.own;
  }
  return seen;
}

/// The objects at these indices, in that order. Each index may come once.
Instances gathered(Instances objects, const std::vector<size_t>& indices) {
  Instances chosen;
  const auto gather = [&](auto& to, auto& from) {
    if (from.empty()) return;
    for (const size_t index : indices) to.push_back(std::move(from[index]));
  };
  Instances::for_each_list(gather, chosen, objects);
  return chosen;
}

}  // namespace

/// Finds the pieces that touch a box without looking at all, which keeps merging linear in the image's area.
class TileMerger::Neighbours {
 public:
  Neighbours(const BoundingBox& image, int cell_side, bool is_agnostic)
      : image_(image), cell_side_(cell_side), is_agnostic_(is_agnostic) {}

  void add(size_t piece, int class_id, const BoundingBox& bounds) {
    for (const Cell& cell : cells_of(class_id, bounds)) pieces_[cell].emplace_back(piece, bounds);
  }

  std::vector<size_t> near(int class_id, const BoundingBox& bounds) const {
    std::vector<size_t> found;
    for (const Cell& cell : cells_of(class_id, bounds)) {
      const auto entry = pieces_.find(cell);
      if (entry == pieces_.end()) continue;
      for (const auto& [piece, other] : entry->second) {
        if (has_area(common_part(bounds, other))) found.push_back(piece);
      }
    }
    std::ranges::sort(found);
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
  }

 private:
  /// A class, a row and a column.
  using Cell = std::tuple<int, int, int>;

  std::vector<Cell> cells_of(int class_id, const BoundingBox& bounds) const {
    const BoundingBox inside = common_part(bounds, image_);
    if (!has_area(inside)) return {};
    const auto cell_at = [&](double place) { return static_cast<int>(place / cell_side_); };
    std::vector<Cell> cells;
    for (int row = cell_at(inside.top); row <= cell_at(inside.bottom); ++row) {
      for (int column = cell_at(inside.left); column <= cell_at(inside.right); ++column)
        cells.emplace_back(is_agnostic_ ? 0 : class_id, row, column);
    }
    return cells;
  }

  BoundingBox image_;
  int cell_side_;
  bool is_agnostic_;
  std::map<Cell, std::vector<std::pair<size_t, BoundingBox>>> pieces_;
};

bool TileMerger::Piece::is_cut() const {
  return seen != BoundingBox{-unbounded, -unbounded, unbounded, unbounded};
}

TileMerger::TileMerger(const Task& task, Tiling tiling, NmsSettings nms)
    : task_(task), tiling_(tiling), nms_(std::move(nms)) {
  nms_.mask_resolution = MaskResolution::input;
}

Instances TileMerger::postprocess(const Candidates& candidates) const {
  const cv::Size input(tiling_.input, tiling_.input);
  return task_.postprocess_for_image(candidates, nms_, Letterbox(input, input, input));
}

void TileMerger::add(const Tile& tile, Instances found) {
  width_ = tile.image_width;
  height_ = tile.image_height;
  const BoundingBox area = tile.area();
  found.transform([&](double x, double y) {
    return Position{area.left + x * area.width() / tiling_.input,
                    area.top + y * area.height() / tiling_.input};
  });
  size_t count = objects_.size();
  std::vector<bool> is_kept(found.size());
  for (size_t i = 0; i < found.size(); ++i) {
    const BoundingBox bounds = upright_bounds(found, i);
    const std::optional<BoundingBox> seen = seen_area(tile, bounds);
    const bool is_in_image = has_area(common_part(bounds, {0, 0, 1.0 * width_, 1.0 * height_}));
    if (!seen || !is_in_image || !std::isfinite(bounds.area())) continue;
    is_kept[i] = true;
    pieces_.push_back({count++, bounds, *seen, {tile.number}});
    pieces_.back().is_whole = !pieces_.back().is_cut();
    pieces_.back().is_doubtful =
        std::max(bounds.width(), bounds.height()) < doubtful_sizes * tile.least_object;
  }
  found.keep([&](size_t i) { return is_kept[i]; });
  for (Mask& mask : found.masks) mask = on_grid(mask, MaskGrid::over(width_, height_));
  objects_.append(found);
}

TileMerger::Neighbours TileMerger::no_neighbours() const {
  return {{0, 0, 1.0 * width_, 1.0 * height_}, tiling_.size / 4, nms_.agnostic};
}

double TileMerger::agreement(const Piece& a, const Piece& b) const {
  const BoundingBox seen = common_part(common_part(a.seen, b.seen), box_around_both(a.bounds, b.bounds));
  const double upright = iou(common_part(a.bounds, seen), common_part(b.bounds, seen));
  if (objects_.angles.empty() || upright == 0) return upright;
  const RotatedBox other = RotatedBox::of(objects_, b.object);
  const Contour own = part_within(RotatedBox::of(objects_, a.object), seen);
  const double shared = area_of(clipped(own, half_planes_of(other)));
  return shared > 0 ? shared / (area_of(own) + area_of(part_within(other, seen)) - shared) : 0;
}

void TileMerger::join_shapes(const Piece& other, Piece& piece) {
  const size_t own = piece.object;
  const BoundingBox both = box_around_both(piece.bounds, other.bounds);
  if (objects_.angles.empty()) {
    objects_.boxes[own] = both;
  } else {
    // A short part of a long object has a doubtful angle, so the rectangle is fitted anew.
    Polygon corners;
    for (const Piece* part : {&other, static_cast<const Piece*>(&piece)}) {
      const Contour seen = part_within(RotatedBox::of(objects_, part->object), common_part(part->seen, both));
      std::ranges::copy(to_polygon(seen), std::back_inserter(corners));
    }
    const RotatedBox box = RotatedBox::enclosing(corners);
    objects_.boxes[own] = BoundingBox::around(box.x, box.y, box.width, box.height);
    objects_.angles[own] = static_cast<float>(box.angle);
  }
  if (!objects_.masks.empty())
    objects_.masks[own] = union_of(objects_.masks[own], objects_.masks[other.object]);
  for (size_t i = 0; !objects_.keypoints.empty() && i < objects_.keypoints[own].size(); ++i) {
    // Of two points that are equally sure, as all are without a visibility, the one further from a cut wins.
    const auto trust = [&](const Piece& part) {
      const Keypoint& point = objects_.keypoints[part.object][i];
      return std::pair(point.visibility, std::min({point.x - part.seen.left, point.y - part.seen.top,
                                                   part.seen.right - point.x, part.seen.bottom - point.y}));
    };
    if (trust(other) > trust(piece)) objects_.keypoints[own][i] = objects_.keypoints[other.object][i];
  }
  for (const BoxSide& side : box_sides) {
    if (side.reach(other.bounds, piece.bounds) > 0) piece.seen.*side.own = other.seen.*side.own;
  }
  piece.bounds = upright_bounds(objects_, own);
}

void TileMerger::absorb(const Piece& other, Piece& piece) {
  const float score = std::max(objects_.scores[piece.object], objects_.scores[other.object]);
  piece.is_doubtful &= other.is_doubtful;
  piece.tiles.insert(piece.tiles.end(), other.tiles.begin(), other.tiles.end());
  if (!piece.is_whole && !other.is_whole) {
    join_shapes(other, piece);
  } else if (piece.is_cut()) {
    objects_.classes[other.object] = objects_.classes[piece.object];
    piece = {other.object, other.bounds, other.seen, piece.tiles, true, piece.is_doubtful};
  }
  objects_.scores[piece.object] = score;
}

void TileMerger::merge_pieces(double least) {
  std::ranges::stable_sort(pieces_, std::greater<>(), [&](const Piece& piece) {
    return objects_.scores[piece.object] * (piece.is_cut() ? cut_preference : 1);
  });
  std::vector<Piece> kept;
  Neighbours neighbours = no_neighbours();
  for (Piece& piece : pieces_) {
    const int class_id = objects_.classes[piece.object];
    size_t partner = kept.size();
    double best = least;
    for (const size_t index : neighbours.near(class_id, piece.bounds)) {
      const double overlap = agreement(kept[index], piece);
      if (!(overlap > best)) continue;
      // What NMS has told apart within a tile stays apart, so that a crowd is not thinned out.
      const std::vector<int>& tiles = kept[index].tiles;
      const bool shares_tile = std::ranges::find_first_of(tiles, piece.tiles) != tiles.end();
      const bool is_lone_tile = shares_tile && tiles.size() == 1 && piece.tiles.size() == 1;
      if (is_lone_tile || (shares_tile && overlap <= nms_.iou)) continue;
      partner = index;
      best = overlap;
    }
    const bool may_grow = partner == kept.size() || !kept[partner].is_whole;
    partner == kept.size() ? kept.push_back(std::move(piece)) : absorb(piece, kept[partner]);
    if (may_grow) neighbours.add(partner, class_id, kept[partner].bounds);
  }
  pieces_ = std::move(kept);
}

// The box of an arm, or of a circle's cap, is much smaller than the part of the whole object's box that lies
// in the same tile, so the two do not agree.
void TileMerger::drop_stray_parts() {
  Neighbours neighbours = no_neighbours();
  for (size_t i = 0; i < pieces_.size(); ++i)
    neighbours.add(i, objects_.classes[pieces_[i].object], pieces_[i].bounds);
  const auto is_part_of = [&](const Piece& part, const Piece& whole) {
    const BoundingBox shared = common_part(part.bounds, whole.bounds);
    const auto goes_on = [&](const BoxSide& side) { return side.reach(whole.bounds, part.seen) > 0; };
    // Rotated boxes side by side lie within each other's bounds, and their parts do agree.
    return objects_.angles.empty() && objects_.scores[whole.object] > objects_.scores[part.object] &&
           has_area(shared) && shared.area() >= least_containment * part.bounds.area() &&
           std::ranges::any_of(box_sides, goes_on) &&
           std::ranges::find_first_of(whole.tiles, part.tiles) == whole.tiles.end();
  };
  std::vector<Piece> kept;
  for (const Piece& piece : pieces_) {
    const auto has_it = [&](size_t other) { return is_part_of(piece, pieces_[other]); };
    if (!piece.is_cut() ||
        std::ranges::none_of(neighbours.near(objects_.classes[piece.object], piece.bounds), has_it))
      kept.push_back(piece);
  }
  pieces_ = std::move(kept);
}

Instances TileMerger::finish(size_t most) {
  // Clear twins are paired first, so that none is taken by its neighbour in a crowd.
  merge_pieces(clear_agreement);
  // Two parts of a long object may meet only after each has grown. A pass at least halves such a chain.
  constexpr int most_passes = 8;
  for (int pass = 0; pass < most_passes; ++pass) {
    const auto cut_before = std::ranges::count_if(pieces_, &Piece::is_cut);
    merge_pieces(least_agreement);
    if (std::ranges::count_if(pieces_, &Piece::is_cut) == cut_before) break;
  }
  std::erase_if(pieces_, [](const Piece& piece) { return piece.is_doubtful; });
  drop_stray_parts();
  std::vector<size_t> order(pieces_.size());
  std::ranges::transform(pieces_, order.begin(), &Piece::object);
  std::ranges::stable_sort(order, std::greater<>(), [&](size_t index) { return objects_.scores[index]; });
  if (nms_.limits_whole_image) most = std::min<size_t>(most, nms_.max_detections);
  order.resize(std::min(order.size(), most));
  pieces_.clear();
  Instances merged = gathered(std::exchange(objects_, {}), order);
  merged.clip(width_, height_);
  return merged;
}

}  // namespace yoke
