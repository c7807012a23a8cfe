#include "data/id_collisions.h"

#include <algorithm>

#include "data/joining.h"
#include "data/read/label_finder.h"

namespace yoke {
namespace {

constexpr auto use_sources = "list each set's own data.yaml under 'sources', which joins classes by name";

struct OwnNames {
  fs::path file{};
  std::vector<std::string> names{};
};

/// Nothing if it is not there or cannot be read: it is no part of this dataset, so its faults do not count.
std::vector<std::string> names_if_any(const fs::path& file) {
  if (!is_present(file)) return {};
  try {
    if (file.extension() != ".yaml") return read_names_file(file);
    const YamlFile yaml(NamedText::read(file));
    return listed_names(yaml, yaml.at("names"));
  } catch (const InputError&) {
    return {};
  }
}

/// Looks among its labels, and in the folders above its images that do not also hold the dataset's file.
OwnNames find_own_names(const ListedSet& set, const DatasetFile& dataset) {
  constexpr int most_levels = 4;
  const std::string home = without_dots(fs::absolute(dataset.path())).string();
  std::vector<fs::path> files{fs::path(LabelFinder::usual_folder(set.image)) / "classes.txt"};
  fs::path folder = is_folder(set.place) ? set.place : set.place.parent_path();
  for (int level = 0; level < most_levels && !home.starts_with((folder / "").string()); ++level) {
    for (const char* name : {"data.yaml", "dataset.yaml", "classes.txt", "obj.names"})
      files.push_back(folder / name);
    folder = folder.parent_path();
  }
  for (const fs::path& file : files) {
    std::vector<std::string> names = names_if_any(file);
    // If the labels have more classes than the list, they have been renumbered since it was written.
    if (*set.ids.rbegin() < std::ssize(names)) return {file, std::move(names)};
  }
  return {};
}

/// `names` are those that the dataset gives the numbers, and `all_lists` has the own names of every set.
void compare_own_names(const ListedSet& set, const OwnNames& own, std::span<const NameIndex> all_lists,
                       const DatasetFile& dataset, const std::vector<std::string>& names,
                       std::vector<std::string>& warnings) {
  const NameIndex listed(names);
  const NameIndex own_index(own.names);
  std::string doubt;
  for (const int id : set.ids) {
    const int there = listed.find(own.names[id]);
    if (there >= 0 && names[there] == names[id]) continue;
    const std::string finding =
        fmt::format("class {} of {} is '{}', as {} says, but in {} it is '{}'", id, set.place.string(),
                    own.names[id], own.file.string(), dataset.path().string(), names[id]);
    // A name that has only changed may be a translation. One that has another number is another class.
    const auto has_moved = [&](const NameIndex& list) {
      const int number = list.find(own.names[id]);
      return number >= 0 && number != id;
    };
    require(
        !has_moved(listed) && own_index.find(names[id]) < 0 && std::ranges::none_of(all_lists, has_moved),
        "the class ids of the listed sets collide: {}; {}. If the labels have been renumbered, correct {}",
        finding, use_sources, own.file.string());
    if (doubt.empty()) doubt = finding;
  }
  if (!doubt.empty())
    return warnings.push_back(fmt::format("{}: class ids may collide; if they do, {}", doubt, use_sources));
  std::vector<int> lacking;
  for (auto id = static_cast<int>(own.names.size()); id < std::ssize(names); ++id) lacking.push_back(id);
  if (lacking.empty()) return;
  warnings.push_back(
      fmt::format("{} lacks {}: the images of {} teach that there are none. To prevent that, {}",
                  own.file.string(), some_names(lacking, names), set.place.string(), use_sources));
}

}  // namespace

void check_id_collisions(const DatasetFile& dataset, std::vector<ListedSet> sets,
                         std::vector<std::string>& warnings) {
  const LabelScheme scheme = dataset.file_scheme();
  if (sets.size() < 2 || scheme.is_merged) return;
  std::erase_if(sets, [](const ListedSet& set) { return set.ids.empty() || set.place.empty(); });
  std::vector<std::string> names =
      dataset.class_map().entries.empty() ? dataset.names() : std::vector<std::string>();
  for (const ClassMapping::Entry& entry :
       std::span(dataset.class_map().entries).first(dataset.class_map().listed))
    names.push_back(entry.own_name);

  std::vector<OwnNames> lists;
  std::vector<NameIndex> indices;
  indices.reserve(sets.size());
  for (const ListedSet& set : sets)
    indices.emplace_back(lists.emplace_back(find_own_names(set, dataset)).names);
  int counted = 0;
  int highest = 0;
  for (size_t i = 0; i < sets.size(); ++i) {
    if (!lists[i].names.empty()) compare_own_names(sets[i], lists[i], indices, dataset, names, warnings);
    counted += *sets[i].ids.rbegin() + 1;
    highest = std::max(highest, *sets[i].ids.rbegin());
  }
  // That is what writing the sets' names one after another gives.
  const bool has_lists = std::ranges::all_of(lists, [](const OwnNames& own) { return !own.names.empty(); });
  if (has_lists || sets.size() < 2 || counted != scheme.classes) return;
  warnings.push_back(
      fmt::format("{}: each listed set numbers its classes from 0, and none has a class above {}: class ids "
                  "may collide; if "
                  "they do, {}",
                  dataset.path().string(), highest, use_sources));
}

}  // namespace yoke
