#include "report/charts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/plan.h"
#include "report/plot.h"
#include "train/results_table.h"
#include "train/score_text.h"

namespace yoke {
namespace {

using Point = Figure::Point;
using Patch = Figure::Patch;
using Text = Figure::Text;
using enum Figure::Align;

constexpr int small_width = 400, small_height = 280;
constexpr int longest_name = 20;
constexpr Colour title_colour = 0x111111;

Plot::Series by_epoch(const History& results, const std::string& column, const std::string& name,
                      int colour) {
  Plot::Series series{name, {}, class_colour(colour), 2};
  for (size_t row = 0; row < results.rows.size(); ++row) {
    series.points.push_back({results.at(row, "epoch") + 1, results.at(row, column)});
  }
  return series;
}

std::vector<Point> over_unit(const Curves::Values& values) {
  std::vector<Point> points;
  for (const double value : values) points.push_back({points.size() / (Curves::points - 1.0), value});
  return points;
}

/// A line for each class and one for their mean. With many classes, theirs are grey and unnamed.
Figure class_curves(Plot plot, const Metrics& metrics, Curves::Values Curves::*curve,
                    const std::function<std::string(int class_id)>& name, const std::string& mean_name) {
  constexpr size_t most_named = 10;
  for (const Curves& one : metrics.curves) {
    if (metrics.curves.size() <= most_named) {
      plot.series.push_back({name(one.class_id), over_unit(one.*curve), class_colour(one.class_id)});
    } else {
      plot.series.push_back({"", over_unit(one.*curve), 0xc4c4c4, 1});
    }
  }
  plot.series.push_back({mean_name, over_unit(metrics.mean_curves.*curve), title_colour, 3});
  plot.is_unit_square = true;
  plot.legend_width = 190;
  return plot.draw(600, 400);
}

/// At most `most` of the classes that have a count, in their own order.
std::vector<int> commonest(const std::vector<int64_t>& counts, size_t most) {
  std::vector<int> ids(counts.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::erase_if(ids, [&](int id) { return counts[id] == 0; });
  std::ranges::stable_sort(ids, std::greater<>(), [&](int id) { return counts[id]; });
  ids.resize(std::min(ids.size(), most));
  std::ranges::sort(ids);
  return ids;
}

/// From a pale to a dark blue.
Colour shade(double fraction) {
  const auto mix = [&](double pale, double dark) {
    return static_cast<Colour>(std::lerp(pale, dark, fraction));
  };
  return mix(214, 8) << 16 | mix(230, 64) << 8 | mix(245, 140);
}

/// A confusion matrix of the commonest classes, then all others as one, and then the background.
struct ConfusionTable {
  static constexpr size_t most_classes = 80;
  std::vector<std::string> headings;
  std::map<std::pair<int, int>, int64_t> cells;
  std::map<int, int64_t> column_totals;

  ConfusionTable(const Review& review, const std::vector<std::string>& names) {
    std::vector<int64_t> counts(names.size());
    for (const auto& [key, count] : review.confusion) {
      for (const int id : {key.first, key.second}) {
        if (id != Review::background) counts[id] += count;
      }
    }
    const std::vector<int> shown = commonest(counts, most_classes);
    for (const int id : shown) headings.push_back(shortened(names[id], longest_name));
    if (commonest(counts, names.size()).size() > shown.size()) headings.emplace_back("other classes");
    if (review.has_boxes) headings.emplace_back("background");
    const auto place = [&](int id) {
      return static_cast<int>(id == Review::background ? std::ssize(headings) - 1
                                                       : std::ranges::find(shown, id) - shown.begin());
    };
    for (const auto& [key, count] : review.confusion) {
      cells[{place(key.first), place(key.second)}] += count;
      column_totals[place(key.second)] += count;
    }
  }
};

Figure class_bars(const std::vector<int64_t>& counts, const std::vector<std::string>& names,
                  const char* unit) {
  constexpr double left = 140, top = 36, longest_bar = 200;
  constexpr size_t most = 20;
  std::vector<int> shown = commonest(counts, most);
  std::ranges::stable_sort(shown, std::greater<>(), [&](int id) { return counts[id]; });
  const std::string title =
      fmt::format("{} of {}", unit, names.size() > most ? "the commonest classes" : "each class");
  Figure figure{small_width, small_width, {Text{{20, 16}, title, start, 14, title_colour}}};
  const double pitch = std::min(32.0, (small_width - top - 20) / static_cast<double>(shown.size()));
  double y = top + pitch / 2;
  for (const int id : shown) {
    const double length = std::max(1.0, longest_bar * counts[id] / counts[shown[0]]);
    figure.marks.emplace_back(Text{{left - 6, y}, shortened(names[id], longest_name), end, 11});
    figure.marks.emplace_back(Patch{{left, y - 0.4 * pitch}, length, 0.8 * pitch, class_colour(id)});
    figure.marks.emplace_back(Text{{left + length + 5, y}, std::to_string(counts[id]), start, 11});
    y += pitch;
  }
  return figure;
}

}  // namespace

std::vector<Figure> history_charts(const History& results, const std::vector<LossTerm>& terms,
                                   const MetricValues& scores) {
  std::vector<Plot> plots;
  plots.reserve(terms.size());
  for (const LossTerm& term : terms) {
    plots.push_back({term.title,
                     "epoch",
                     {by_epoch(results, loss_column("train", term), "training", 0),
                      by_epoch(results, loss_column("val", term), "validation", 1)}});
  }
  int colour = 2;
  for (const MetricValue& score : main_scores_first(scores)) {
    auto plot = std::ranges::find(plots, score.chart, &Plot::title);
    if (plot == plots.end()) plot = plots.insert(plot, Plot{score.chart, "epoch", {}});
    plot->series.push_back(by_epoch(results, score.column, spelled_out_label(score), colour++));
  }
  plots.push_back({"Learning rate", "epoch", {by_epoch(results, "x/lr1", "", 9)}});
  std::vector<Figure> figures(plots.size());
  std::ranges::transform(plots, figures.begin(),
                         [](const Plot& plot) { return plot.draw(small_width, small_height); });
  return figures;
}

Figure evolution_chart(const std::vector<MetricValues>& generations) {
  Plot::Series each{"each", {}, class_colour(0), 2.5, true};
  Plot::Series best{"best so far", {}, class_colour(1), 2};
  for (const MetricValues& scores : generations) {
    const double number = static_cast<double>(each.points.size()) + 1;
    each.points.push_back({number, scores.fitness()});
    best.points.push_back({number, std::ranges::max(each.points, {}, &Point::y).y});
  }
  std::string formula;
  for (const MetricValue& score : generations.at(0)) {
    if (score.fitness_weight != 0)
      formula += fmt::format("{}{} × {}", formula.empty() ? "" : " + ", score.fitness_weight, score.label);
  }
  return Plot{formula, "generation", {best, each}}.draw(640, 400);
}

std::vector<std::pair<std::string, Figure>> curve_charts(const Metrics& metrics,
                                                         const std::vector<std::string>& names) {
  const auto name = [&](int id) { return shortened(names[id], longest_name); };
  // The mark keeps the number after a name that reads from the right.
  const auto with_ap = [&](int id) {
    return fmt::format("{}\u200e {:.3f}", name(id), metrics.classes[id].ap50);
  };
  return {{"PR_curve", class_curves({fmt::format("Precision, at {} of 0.5",
                                                 metrics.group.empty() ? "an IoU" : "a similarity"),
                                     "recall"},
                                    metrics, &Curves::precision_by_recall, with_ap,
                                    fmt::format("mAP50 {:.3f}", metrics.overall.ap50))},
          {"F1_curve", class_curves({"F1", "confidence"}, metrics, &Curves::f1_by_confidence, name,
                                    fmt::format("mean, best at {:.3f}", metrics.confidence))},
          {"P_curve", class_curves({"Precision", "confidence"}, metrics, &Curves::precision_by_confidence,
                                   name, "mean")},
          {"R_curve",
           class_curves({"Recall", "confidence"}, metrics, &Curves::recall_by_confidence, name, "mean")}};
}

Figure confusion_chart(const Review& review, const std::vector<std::string>& names) {
  constexpr double margin = 170, top = 40;
  const ConfusionTable table(review, names);
  const auto count = static_cast<double>(table.headings.size());
  const double cell = std::floor(std::clamp(800 / count, 13.0, std::max(56.0, 320 / count)));
  const double side = cell * count;
  const double size = std::min(12.0, cell - 3);
  Figure figure{static_cast<int>(margin + side + 20), static_cast<int>(top + side + margin)};
  figure.marks = {
      Text{{margin, 16},
           review.has_boxes ? fmt::format("Confusion at confidence {}", review.confidence) : "Confusion",
           start,
           14,
           title_colour},
      Text{{14, top + side / 2}, "predicted", middle, 13, title_colour, true},
      Text{{margin + side / 2, top + side + margin - 14}, "true", middle, 13, title_colour},
      Patch{{margin, top}, side, side, 0xf6f7f9}};
  double along = cell / 2;
  for (const std::string& heading : table.headings) {
    figure.marks.emplace_back(Text{{margin - 6, top + along}, heading, end, size});
    figure.marks.emplace_back(Text{{margin + along, top + side + 6}, heading, end, size, 0x333333, true});
    along += cell;
  }
  for (const auto& [key, boxes] : table.cells) {
    const double fraction =
        static_cast<double>(boxes) / static_cast<double>(table.column_totals.at(key.second));
    const Point corner{margin + key.second * cell, top + key.first * cell};
    figure.marks.emplace_back(Patch{corner, cell, cell, shade(fraction)});
    const std::string text = std::to_string(boxes);
    const double fitting = std::min(size, 1.5 * cell / static_cast<double>(text.size()));
    if (fitting < 6) continue;
    figure.marks.emplace_back(Text{{corner.x + cell / 2, corner.y + cell / 2},
                                   text,
                                   middle,
                                   fitting,
                                   fraction > 0.5 ? 0xffffff : title_colour});
  }
  return figure;
}

std::vector<Figure> label_charts(const ResultFormat& format, const Split& examples,
                                 const std::vector<std::string>& names) {
  constexpr int64_t most_dots = 1000;
  const int64_t step = count_boxes(examples) / most_dots + 1;
  std::vector<int64_t> counts(names.size());
  Plot::Series centres{"", {}, class_colour(0), 1.5, true};
  Plot::Series sizes = centres;
  int64_t seen = 0;
  for (const Example& example : examples) {
    for (const Label& label : example.labels) {
      ++counts[label.class_id];
      if (seen++ % step != 0) continue;
      centres.points.push_back({label.x, label.y});
      sizes.points.push_back({label.width, label.height});
    }
  }
  if (!format.locates_objects()) return {class_bars(counts, names, "Images")};
  return {class_bars(counts, names, "Boxes"),
          Plot{"Centres", "from the left", {centres}, true, 0, "from the top"}.draw(small_width, small_width),
          Plot{"Sizes", "width", {sizes}, true, 0, "height"}.draw(small_width, small_width)};
}

Figure arena_chart(const Plan& plan, const std::string& title) {
  constexpr double left = 110, top = 70, width = 1360, bottom = 750;
  const auto& nodes = plan.graph.nodes();
  const auto backward = static_cast<int>(std::ranges::find(nodes, true, &Node::is_backward) - nodes.begin());
  const auto x_of = [&](int step) {
    return left + (step + 1) * width / static_cast<double>(nodes.size() + 2);
  };
  const auto y_of = [&](size_t bytes) { return bottom - (bottom - top) * bytes / plan.arena_bytes; };
  Figure figure{1500, 800, {Text{{left, 24}, title, start, 18, title_colour}}};
  for (int index = 0; index < std::ssize(plan.storage.buffers); ++index) {
    const Buffer& buffer = plan.storage.buffers[index];
    const bool is_workspace = std::ranges::count(plan.storage.workspaces, index) > 0;
    const Point corner{x_of(buffer.first), y_of(buffer.offset + buffer.bytes)};
    const double across = x_of(buffer.last + 1) - corner.x;
    const double down = y_of(buffer.offset) - corner.y;
    const double gap = std::min(across, down) > 4 ? 1 : 0;
    figure.marks.emplace_back(Patch{corner, across - gap, down - gap,
                                    class_colour(is_workspace               ? 2
                                                 : buffer.first >= backward ? 1
                                                                            : 0)});
  }
  figure.marks.emplace_back(Figure::Line{
      {{left, top}, {left + width, top}, {left + width, bottom}, {left, bottom}, {left, top}}, title_colour});
  int kind = 0;
  for (const char* name : {"written in the forward pass", "gradients and recomputed values", "workspaces"}) {
    figure.marks.emplace_back(Text{{left + kind * 320, 52}, name, start, 15, class_colour(kind)});
    ++kind;
  }
  for (size_t quarter = 0; quarter <= 4; ++quarter) {
    const size_t bytes = plan.arena_bytes / 4 * quarter;
    figure.marks.emplace_back(Text{{left - 8, y_of(bytes)}, format_bytes(bytes), end, 15});
  }
  figure.marks.emplace_back(Text{{left, bottom + 20}, "forward", start, 15});
  figure.marks.emplace_back(Text{{x_of(backward), bottom + 20}, "| backward", start, 15});
  return figure;
}

}  // namespace yoke
