#include "data/joining.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "data/held_out.h"
#include "data/pixel_range.h"
#include "data/statistics.h"
#include "engine/io/log.h"

namespace yoke {
namespace {

/// Finds the rules whose name is neither listed nor in any label, which is usually a typing error.
class IdleRules {
 public:
  void add(const ClassMapping& map, const std::vector<bool>& is_seen) {
    for (size_t id = map.listed; id < map.entries.size(); ++id) {
      const ClassMapping::Entry& entry = map.entries[id];
      if (is_seen[id] || entry.rule_place.empty()) continue;
      const std::string warning = fmt::format("{}: it has no effect on train: no class is named '{}'",
                                              entry.rule_place, entry.own_name);
      ++(entry.is_rule_shared ? shared_ : own_)[warning];
    }
  }
  /// A rule for all sources need only apply to one.
  void report(size_t parts, std::vector<std::string>& warnings) const {
    for (const auto& [warning, count] : own_) warnings.push_back(warning);
    for (const auto& [warning, count] : shared_) {
      if (count == parts) warnings.push_back(warning);
    }
  }

 private:
  std::map<std::string, size_t> own_, shared_;
};

/// The part's images in a split of the joined dataset, which may be none.
ScannedPart scan_share(const DatasetFile& dataset, const DatasetFile& part, const std::string& split,
                       const ScanPart& scan) {
  if (split == "test") return part.lists(split) ? scan(part, split) : ScannedPart();
  const bool has_other_val = dataset.held_out() || dataset.lists("val");
  if (has_other_val || !part.held_out()) return scan(part, split);
  ScannedPart scanned = scan(part, "train");
  const size_t count = scanned.examples.size();
  TrainingSplits sides = hold_out(std::move(scanned.examples), part.held_out()->share);
  if (split == "val") {
    say("{}, so {} of its {} train images are held out as val, the same ones every time.",
        part.held_out()->reason, sides.validation.size(), count);
  }
  scanned.examples = std::move(split == "val" ? sides.validation : sides.training);
  return scanned;
}

void require_same_keypoints(const KeypointLayout& all, const KeypointLayout& own, const DatasetFile& part) {
  require(own.count == all.count,
          "{}: its objects have {} keypoints, but those of the joined dataset have {}", part.path().string(),
          own.count, all.count);
  require(own.mirrored.empty() || all.mirrored.empty() || own.mirrored == all.mirrored,
          "{}: its 'flip_idx' differs from that of the joined dataset, so its keypoints are other ones",
          part.path().string());
}

void append_part(Split own, int part, Split& all) {
  for (Example& example : own) {
    example.part = part;
    if (example.coco_file >= 0) example.coco_file += static_cast<int>(all.coco_files.size());
    all.push_back(std::move(example));
  }
  std::ranges::move(own.coco_files, std::back_inserter(all.coco_files));
  std::ranges::move(own.coco_schemes, std::back_inserter(all.coco_schemes));
  all.is_share |= own.is_share;
}

/// People copy one list of names to sets that each label only some of them.
void warn_of_boxless_classes(const DatasetFile& dataset, const Split& all,
                             std::vector<std::string>& warnings) {
  // With --single-cls, the names are gone, and so is the question.
  if (dataset.scheme().is_merged) return;
  const std::vector<ClassCount> counts = count_classes(all, dataset.scheme().classes);
  std::vector<std::set<int>> boxed(dataset.parts().size());
  for (const Example& example : all) {
    for (const Label& label : example.labels) boxed[example.part].insert(label.class_id);
  }
  for (size_t part = 0; part < boxed.size(); ++part) {
    const ClassMapping& map = dataset.parts()[part].class_map();
    std::vector<int> boxless;
    for (const ClassMapping::Entry& entry : std::span(map.entries).first(map.listed)) {
      if (entry.target >= 0 && counts[entry.target].boxes > 0 && boxed[part].insert(entry.target).second)
        boxless.push_back(entry.target);
    }
    if (boxless.empty()) continue;
    warnings.push_back(fmt::format(
        "{} names {}, but has no such object in train: its images teach that there is none. If it does not "
        "label them, list them under this source's 'drop'",
        dataset.parts()[part].title(), some_names(boxless, dataset.names())));
  }
}

Split join_parts(const DatasetFile& dataset, const std::string& split, const ScanPart& scan, LabelKind wanted,
                 IdleRules& idle) {
  Split all;
  if (wanted == LabelKind::keypoints) all.keypoints = KeypointLayout::read(dataset.yaml());
  for (int index = 0; const DatasetFile& part : dataset.parts()) {
    ScannedPart own = scan_share(dataset, part, split, scan);
    if (split == "train") idle.add(part.class_map(), own.is_seen);
    if (!own.examples.empty()) require_same_keypoints(all.keypoints, own.examples.keypoints, part);
    append_part(std::move(own.examples), index++, all);
  }
  require(!all.empty(), "{}: none of its sources has images for the {} split", dataset.path().string(),
          split);
  use_pixel_range(find_pixel_range(all), all);
  return all;
}

}  // namespace

Split join_split(const DatasetFile& dataset, const std::string& split, LabelKind wanted, const ScanPart& scan,
                 std::vector<std::string>& warnings) {
  const bool is_own = dataset.parts().empty() || dataset.lists(split);
  if (is_own && dataset.class_map().entries.empty()) return scan(dataset, split).examples;
  IdleRules idle;
  Split examples;
  if (is_own) {
    ScannedPart own = scan(dataset, split);
    if (split == "train") idle.add(dataset.class_map(), own.is_seen);
    examples = std::move(own.examples);
  } else {
    examples = join_parts(dataset, split, scan, wanted, idle);
    if (split == "train" && wanted != LabelKind::image_class)
      warn_of_boxless_classes(dataset, examples, warnings);
  }
  idle.report(dataset.parts().size(), warnings);
  require(!examples.empty() && (split == "test" || count_boxes(examples) > 0),
          "{}: 'ignore' and 'drop' leave the {} split no labels", dataset.path().string(), split);
  if (dataset.scheme().is_merged) merge_classes(examples, {}, dataset);
  return examples;
}

void merge_classes(Split& examples, const std::vector<int>& chosen, const DatasetFile& dataset) {
  for (Example& example : examples) {
    for (Label& label : example.labels) label.class_id = 0;
    std::erase_if(example.unlabelled, [&](const UnlabelledRegion& region) {
      return !chosen.empty() && std::ranges::none_of(chosen, [&](int id) { return region.hides(id); });
    });
    for (UnlabelledRegion& region : example.unlabelled) {
      if (region.cause == UnlabelledRegion::Cause::source) {
        refuse(
            "--single-cls: {} does not label every class, so its images cannot show where there is no "
            "object. "
            "Choose the classes that all sources label with --classes, or give them one name with 'rename'",
            dataset.parts().at(example.part).title());
      }
      region.classes = nullptr;
    }
  }
}

std::string some_names(std::span<const int> ids, const std::vector<std::string>& names) {
  constexpr size_t most_shown = 8;
  std::vector<std::string_view> shown;
  for (const int id : ids.first(std::min(ids.size(), most_shown))) shown.emplace_back(names.at(id));
  return fmt::format("{}{}", fmt::join(shown, ", "),
                     ids.size() > most_shown ? fmt::format(" and {} more", ids.size() - most_shown) : "");
}

}  // namespace yoke
