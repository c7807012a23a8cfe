#include "graph/onnx/nms.h"

#include <cmath>
#include <numeric>

#include "graph/onnx/traced.h"

namespace yoke::onnx {
namespace {

/// Boxes of different classes are moved this far apart, so that one NMS treats the classes separately.
constexpr double class_distance = 7680;
/// Rotated boxes are compared in pairs, so only this many for each possible detection take part.
constexpr int64_t rotated_rivals = 5;
constexpr int score_column = 4, class_column = 5, angle_column = 6;

/// Both are [image, prediction, 1].
struct BestClass {
  Name score, id;

  BestClass(Writer& out, const Name& scores) {
    const Name best = out.add("ArgMax", {scores}, {{"axis", 2}});
    score = out.add("GatherElements", {scores, best}, {{"axis", 2}});
    id = out.cast(best, DType::f32);
  }
};

Name corners_of(Writer& out, const Name& boxes) {
  return out.add("MatMul",
                 {boxes, out.reals({4, 4}, {1, 0, 1, 0, 0, 1, 0, 1, -0.5, 0, 0.5, 0, 0, -0.5, 0, 0.5})});
}

/// [detection, 2]: the image and prediction of each box that is kept.
Name kept_places(Writer& out, const Name& corners, const BestClass& best, const OnnxNms& nms) {
  const Name apart = nms.agnostic
                         ? corners
                         : out.add("Add", {corners, out.add("Mul", {best.id, out.scalar(class_distance)})});
  const Name kept = out.add("NonMaxSuppression",
                            {apart, out.transpose(best.score, {0, 2, 1}), out.integers({nms.max_detections}),
                             out.reals({1}, {nms.iou}), out.reals({1}, {nms.confidence})});
  return out.add("Gather", {kept, out.integers({0, 2})}, {{"axis", 1}});
}

/// [image, count, width], from the `places` of those rows, which are [image, count, 1].
Name rows_at(Writer& out, const Name& rows, int width, const Name& places) {
  return out.add("GatherElements", {rows, out.add("Expand", {places, out.integers({1, 1, width})})},
                 {{"axis", 1}});
}

/// [image, count, width]: the rows of the highest `scores`, which are [image, row, 1]. A score of 0 gives
/// zeros.
Name best_rows(Writer& out, const Name& rows, int width, const Name& scores, int64_t count) {
  // A small image has fewer rows than that.
  const auto lengthened = [&](const Name& x) {
    return out.add("Pad", {x, out.integers({0, 0, 0, 0, count, 0})});
  };
  const Names top = out.add_custom("", "TopK", {lengthened(scores), out.integers({count})}, 2, {{"axis", 1}});
  const Name picked = rows_at(out, lengthened(rows), width, top[1]);
  return out.add("Mul", {picked, out.cast(out.add("Greater", {top[0], out.scalar(0)}), DType::f32)});
}

/// [image, row, row]: the Bhattacharyya distances between the Gaussians that stand for rotated boxes
/// (arXiv:2106.06072).
Traced gaussian_distances(Writer& out, const Name& rows) {
  const auto column = [&](int index) { return Traced(&out, out.slice(rows, 2, index, 1)); };
  const auto across = [&](const Traced& values) {
    return Traced(&out, out.transpose(values.name, {0, 2, 1}));
  };
  const auto sums = [&](const Traced& values) { return values + across(values); };
  const Traced epsilon(1e-7);
  const Traced x = column(0);
  const Traced y = column(1);
  const Traced along = column(2) * column(2) / Traced(12);
  const Traced beside = column(3) * column(3) / Traced(12);
  const Traced cosine = Traced::apply("Cos", {column(angle_column)});
  const Traced sine = Traced::apply("Sin", {column(angle_column)});
  const Traced xx = sums(along * cosine * cosine + beside * sine * sine);
  const Traced yy = sums(along * sine * sine + beside * cosine * cosine);
  const Traced xy = sums((along - beside) * cosine * sine);
  const Traced determinant = xx * yy - xy * xy + epsilon;
  const Traced dx = x - across(x);
  const Traced dy = y - across(y);
  const Traced spread = sqrt(along * beside);
  const Traced of_centres = (xx * dy * dy + (yy * dx - xy * dy * Traced(2)) * dx) / determinant;
  const Traced of_shapes =
      Traced::apply("Log", {determinant / (spread * Traced(4) * across(spread) + epsilon)});
  return of_centres * Traced(0.25) + of_shapes * Traced(0.5);
}

/// The scores of `count` rows that are sorted by them, with 0 for each box that overlaps any better one. As
/// in Ultralytics, that one need not be kept itself.
Name rotated_survivors(Writer& out, const Name& rows, int64_t count, const OnnxNms& nms) {
  // ProbIoU is 1 - sqrt(1 - exp(-distance)).
  const double least_distance = -std::log(std::max(1 - std::pow(1 - nms.iou, 2), 1e-30));
  Name overlaps = out.add("Less", {gaussian_distances(out, rows).name, out.scalar(least_distance)});
  const auto require_of_pairs = [&](const char* comparison, const Name& values) {
    overlaps = out.add("And", {overlaps, out.add(comparison, {values, out.transpose(values, {0, 2, 1})})});
  };
  std::vector<double> ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  require_of_pairs("Greater", out.reals({1, count, 1}, ranks));
  if (!nms.agnostic) require_of_pairs("Equal", out.slice(rows, 2, class_column, 1));
  const Name better_boxes =
      out.add("MatMul", {out.cast(overlaps, DType::f32), out.reals({count, 1}, std::vector(count, 1.0))});
  return select(Traced(&out, better_boxes) > Traced(0), Traced(0),
                Traced(&out, out.slice(rows, 2, score_column, 1)))
      .name;
}

}  // namespace

Name listed_nms(Writer& out, const ScoredBoxes& candidates, const OnnxNms& nms) {
  const Name corners = corners_of(out, candidates.boxes);
  const BestClass best(out, candidates.scores);
  const Name places = kept_places(out, corners, best, nms);
  const Name rows = out.add("GatherND", {out.concat({corners, best.id, best.score}, 2), places});
  return out.concat({out.cast(out.slice(places, 1, 0, 1), DType::f32), rows}, 1);
}

Name padded_nms(Writer& out, const ScoredBoxes& candidates, const OnnxNms& nms) {
  const BestClass best(out, candidates.scores);
  const Traced score(&out, best.score);
  Names parts{candidates.is_rotated ? candidates.boxes : corners_of(out, candidates.boxes), best.score,
              best.id};
  if (candidates.extra_width > 0) parts.push_back(candidates.extras);
  const int width = 6 + candidates.extra_width;
  Name rows = out.concat(parts, 2);
  Name survivors;
  if (candidates.is_rotated) {
    const int64_t count = rotated_rivals * nms.max_detections;
    rows = best_rows(out, rows, width, select(score > Traced(nms.confidence), score, Traced(0)).name, count);
    survivors = rotated_survivors(out, rows, count, nms);
  } else {
    const Name places = kept_places(out, parts[0], best, nms);
    survivors =
        out.add("ScatterND", {(score * Traced(0)).name, places, out.add("GatherND", {best.score, places})});
  }
  return best_rows(out, rows, width, survivors, nms.max_detections);
}

Name best_detections(Writer& out, const ScoredBoxes& candidates, int classes, const OnnxNms& nms) {
  // The best pairs are among the best boxes, so those are picked first.
  const int64_t count = nms.max_detections;
  const int width = 4 + classes + candidates.extra_width;
  Name rows = best_rows(out, candidates.rows, width, BestClass(out, candidates.scores).score, count);
  const Name scores = out.slice(rows, 2, 4, classes);
  Names parts;
  if (nms.agnostic) {
    const BestClass best(out, scores);
    parts = {best.score, best.id};
  } else {
    const Names top = out.add_custom("", "TopK", {out.reshape(scores, {0, -1, 1}), out.integers({count})}, 2,
                                     {{"axis", 1}});
    const Name place = out.add("Div", {top[1], out.integer(classes)});
    const Name id = out.add("Sub", {top[1], out.add("Mul", {place, out.integer(classes)})});
    rows = rows_at(out, rows, width, place);
    parts = {top[0], out.cast(id, DType::f32)};
  }
  const Name boxes = out.slice(rows, 2, 0, 4);
  parts.insert(parts.begin(), candidates.is_rotated ? boxes : corners_of(out, boxes));
  if (candidates.extra_width > 0) parts.push_back(out.slice(rows, 2, 4 + classes, candidates.extra_width));
  return out.concat(parts, 2);
}

void add_tensorrt_nms(Writer& out, const ScoredBoxes& candidates, const OnnxNms& nms,
                      const Dimension& batch) {
  Attributes attributes{
      {"background_class", Shape{-1}},          {"box_coding", Shape{1}}, {"iou_threshold", nms.iou},
      {"max_output_boxes", nms.max_detections}, {"plugin_version", "1"},  {"score_activation", 0},
      {"score_threshold", nms.confidence}};
  if (nms.agnostic) attributes["class_agnostic"] = 1;
  const Names results =
      out.add_custom("TRT", "EfficientNMS_TRT", {candidates.boxes, candidates.scores}, 4, attributes);
  out.output("num_dets", results[0], DType::i32, {batch, 1});
  out.output("det_boxes", results[1], out.real(), {batch, nms.max_detections, 4});
  out.output("det_scores", results[2], out.real(), {batch, nms.max_detections});
  out.output("det_classes", results[3], DType::i32, {batch, nms.max_detections});
}

}  // namespace yoke::onnx
