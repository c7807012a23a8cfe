#include "data/scan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "data/id_collisions.h"
#include "data/joining.h"
#include "data/pixel_range.h"
#include "data/read/class_folders.h"
#include "data/read/coco_file.h"
#include "data/read/cvat_finder.h"
#include "data/read/label_finder.h"
#include "data/read/other_formats.h"
#include "data/read/scan_cache.h"
#include "data/read/stack_file.h"
#include "data/read/text_lines.h"
#include "data/relocations.h"
#include "data/scanned_image.h"
#include "data/warnings.h"
#include "engine/io/log.h"

namespace yoke {
namespace {

/// From this many images on, a split is refused if a tenth of them are unusable, and before that if most are.
constexpr size_t large_split = 100;

class Scan {
 public:
  Scan(const DatasetFile& dataset, const std::string& split, const ThreadPool& threads, LabelKind wanted)
      : dataset_(dataset), split_(split), threads_(threads), scheme_(dataset.file_scheme()) {
    scheme_.wanted = wanted;
    if (wanted == LabelKind::keypoints)
      examples_.keypoints = scheme_.keypoints = KeypointLayout::read(dataset.yaml());
  }

  ScannedPart run() {
    const std::vector<DatasetFile::Source> sources = dataset_.sources(split_);
    cocos_.reserve(sources.size());
    for (const DatasetFile::Source& source : sources) {
      if (source.is_repeated) warn_of_repeat(source.images);
      if (source.json.empty()) {
        add_images(source);
      } else {
        add_coco(source);
      }
      sets_.push_back({source.images});
    }
    require(!candidates_.empty(), "{} holds no images", dataset_.where(split_));
    check_relocations(dataset_, split_, relocations_, threads_);
    if (wants_classes()) {
      read_class_folders();
    } else {
      read_label_files();
    }
    require_few_skipped();
    check_id_collisions(dataset_, sets_, warnings_);
    std::vector<bool> is_seen;
    if (!scheme_.targets.empty())
      is_seen = dataset_.class_map().apply(scheme_.wanted, dataset_.path(), examples_);
    add_difficult_regions();
    use_pixel_range(find_pixel_range(examples_), examples_);
    return {std::move(examples_), std::move(is_seen)};
  }

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  bool wants_classes() const { return scheme_.wanted == LabelKind::image_class; }

  void read_class_folders() {
    const auto is_loose = [](const ScannedImage& candidate) { return candidate.class_folder.empty(); };
    require(!std::ranges::all_of(candidates_, is_loose),
            "{} has no class folders, which a classifier needs; put each image into a folder named after its "
            "class, or choose a model for the task that these labels are for",
            dataset_.where(split_));
    read_examples();
  }

  void read_label_files() {
    require(
        !dataset_.is_class_folders(),
        "{} has no data.yaml; write one with 'train:' and 'val:', which name the images, and 'names:'. If "
        "its folders are classes, use a classifier such as yolo11n-cls",
        dataset_.path().string());
    LabelFinder finder(image_folders_, dataset_.root(), threads_);
    for (ScannedImage& candidate : candidates_) {
      if (candidate.coco == nullptr) candidate.label_files = finder.take_files_of(candidate.image);
    }
    NearbyFiles nearby(dataset_.root());
    CvatFinder cvat(nearby);
    find_cvat_entries(cvat);
    read_examples();
    report_other_formats(nearby);
    report_strays(finder.strays(threads_));
    for (const std::string& list : finder.class_lists()) compare_names(list);
    if (count_boxes(examples_) == 0 && split_ != "test") refuse_empty();
  }

  void add_difficult_regions() {
    for (Example& example : examples_) {
      for (size_t i = 0; i < example.is_difficult.size(); ++i) {
        if (example.is_trained(i)) continue;
        example.unlabelled.push_back(
            example.region_of(i, UnlabelledRegion::Cause::difficult, scheme_.wanted));
        example.unlabelled.back().classes = class_list({example.labels[i].class_id});
      }
    }
  }

  void note_ids(const ScannedImage& candidate, const Example& example) {
    if (sets_.size() < 2 || !candidate.has_ids) return;
    ListedSet& set = sets_[candidate.set];
    if (set.image.empty()) set.image = candidate.image;
    for (const Label& label : example.labels) set.ids.insert(label.class_id);
  }

  void warn_of_repeat(const std::string& path) {
    warnings_.push_back(path + ": used once: it is listed more than once");
  }

  std::vector<std::string> take_paths(FoundImages found) {
    std::ranges::move(found.relocations, std::back_inserter(relocations_));
    return std::move(found.paths);
  }

  void add_images(const DatasetFile::Source& source) {
    const fs::path parent = is_folder(source.images) ? source.images : fs::path();
    if (!parent.empty()) image_folders_.push_back(parent);
    std::vector<std::string> images = take_paths(dataset_.images_of(source, threads_));
    drop_cached_arrays(images);
    // Beside pictures that are read as RGB, arrays are some other data.
    if (!dataset_.channels() && !std::ranges::all_of(images, is_array_name))
      std::erase_if(images, is_array_name);
    for (std::string& image : images) {
      if (const auto [count, is_new] = listed_.try_emplace(image, 1); !is_new) {
        if (++count->second == 2) warn_of_repeat(image);
        continue;
      }
      if (image_folders_.empty() || image_folders_.back() != folder_of(image))
        image_folders_.emplace_back(folder_of(image));
      std::string class_folder = wants_classes() ? class_folder_of(image, parent) : "";
      candidates_.push_back(
          {.image = std::move(image), .class_folder = std::move(class_folder), .set = sets_.size()});
    }
  }

  void add_coco(const DatasetFile::Source& source) {
    CocoFile& coco = cocos_.emplace_back(source.json);
    coco.match_categories(scheme_);
    examples_.coco_files.push_back(source.json);
    examples_.coco_schemes.push_back(scheme_.targets.empty() ? nullptr
                                                             : std::make_shared<LabelScheme>(scheme_));
    warnings_.insert(warnings_.end(), coco.warnings.begin(), coco.warnings.end());
    std::vector<std::string> paths = take_paths(coco.locate(source.images, dataset_.root()));
    int64_t crowds = 0;
    for (size_t i = 0; i < coco.images.size(); ++i) {
      candidates_.push_back({std::move(paths[i]), {}, &coco, i});
      crowds += std::ranges::count(coco.images[i].annotations, true, &CocoFile::Annotation::is_crowd);
    }
    if (crowds > 0)
      warnings_.push_back(fmt::format(
          "{}: {} annotations are neither object nor background: they mark crowds", coco.name, crowds));
  }

  /// Once a folder has a file of labels for an image, CVAT's XML is only what those were converted from.
  void find_cvat_entries(CvatFinder& finder) {
    std::unordered_set<std::string_view> converted;
    for (const ScannedImage& candidate : candidates_) {
      const std::string_view folder = folder_of(candidate.image);
      if (candidate.label_files.empty() || converted.contains(folder)) continue;
      if (has_boxes(candidate.label_files[0], scheme_)) converted.insert(folder);
    }
    for (ScannedImage& candidate : candidates_) {
      if (candidate.coco != nullptr || converted.contains(folder_of(candidate.image))) continue;
      candidate.cvat = finder.take_entry_of(candidate.image);
      if (candidate.cvat.file != nullptr) candidate.label_files.clear();
    }
    std::ranges::move(finder.strays(threads_), std::back_inserter(warnings_));
  }

  /// Names the files of other formats that lie near a folder in which no image has labels.
  void report_other_formats(NearbyFiles& nearby) {
    std::map<std::string_view, const ScannedImage*> first_images;
    for (const ScannedImage& candidate : candidates_) {
      if (candidate.coco == nullptr) first_images.emplace(folder_of(candidate.image), &candidate);
    }
    for (const Example& example : examples_) {
      if (!example.labels.empty()) first_images.erase(folder_of(example.image.native()));
    }
    const bool has_labels = count_boxes(examples_) > 0;
    std::unordered_set<std::string> seen;
    for (const auto& [folder, first] : first_images) {
      // Above a folder of backgrounds in a labelled dataset, such files are about the other images.
      std::vector<std::string> files = nearby.files_near(std::string(folder));
      if (has_labels)
        std::erase_if(files, [&](const std::string& path) {
          return NearbyFiles::home_of(path) != folder && NearbyFiles::home_of(path) != folder_of(folder);
        });
      for (std::string& path : files_of_image_near(first->image))
        files.insert(files.begin(), std::move(path));
      if (!first->label_files.empty()) files.insert(files.begin(), first->label_files[0]);
      for (const std::string& path : files) {
        const std::optional<std::string> format =
            seen.insert(path).second ? describe_other_format(path) : std::nullopt;
        if (!format && may_hold_labels(path) && unknown_files_.size() < 3 &&
            std::ranges::count(unknown_files_, path) == 0)
          unknown_files_.push_back(path);
        if (format) other_formats_.push_back(fmt::format("{}: labels not used: {}", path, *format));
      }
    }
    warnings_.insert(warnings_.end(), other_formats_.begin(), other_formats_.end());
  }

  void read_examples() {
    ScanCache cache(fmt::format("{} {}", fs::absolute(dataset_.path()).lexically_normal().string(), split_),
                    candidates_.size(), dataset_.channels());
    examples_.resize(candidates_.size());
    threads_.run(std::ssize(candidates_), [&](int64_t index, int /*thread*/) {
      ScannedImage& candidate = candidates_[index];
      try {
        read_example(candidate, cache.inspect(index, candidate.image), scheme_, examples_[index]);
        if (std::string unread = dataset_.channels() ? "" : unread_pages_warning(candidate.image);
            !unread.empty())
          candidate.warnings.push_back(std::move(unread));
      } catch (const LabelMismatch& error) {
        candidate.refusal = error.what();
      } catch (const InputError& error) {
        std::string_view cause = error.what();
        for (const std::string& named : {candidate.image + ": ", "cannot read " + candidate.image + ": "}) {
          if (cause.starts_with(named)) cause.remove_prefix(named.size());
        }
        candidate.warnings.push_back(fmt::format("{}: image skipped: {}", candidate.image, cause));
      }
    });
    cache.save();
    for (size_t i = 0; i < candidates_.size(); ++i) {
      if (!candidates_[i].refusal.empty()) throw InputError(candidates_[i].refusal);
      for (std::string& warning : candidates_[i].warnings) warnings_.push_back(std::move(warning));
      if (!candidates_[i].is_usable) examples_[i] = {};
      note_ids(candidates_[i], examples_[i]);
      if (candidates_[i].coco == nullptr) continue;
      examples_[i].coco_file = static_cast<int>(candidates_[i].coco - cocos_.data());
      examples_[i].coco_image = static_cast<int>(candidates_[i].coco_image);
    }
    turn_stored_labels();
    std::erase_if(examples_, [](const Example& example) { return example.image.empty(); });
  }

  /// Turns the labels that were made before their image's EXIF rotation. The stated size does not reveal that
  /// for a photo that is square or upside down, so those are turned if all the telling photos are.
  void turn_stored_labels() {
    const auto count = [&](Labelled way) {
      return std::ranges::count(candidates_, way, &ScannedImage::labelled);
    };
    if (count(Labelled::as_stored) == 0) return;
    const bool is_tools_habit = count(Labelled::as_shown) == 0;
    int turned = 0;
    for (size_t i = 0; i < candidates_.size(); ++i) {
      const Labelled way = candidates_[i].labelled;
      if (way != Labelled::as_stored && (way != Labelled::either_way || !is_tools_habit)) continue;
      turn_labels(examples_[i]);
      turned += candidates_[i].is_usable ? 1 : 0;
    }
    say("The labels of {} {} images were made before their EXIF rotation, and are turned with them.", turned,
        split_);
  }

  /// Refuses a split with many unusable images: the rest is not what its owner means to train or score on.
  void require_few_skipped() const {
    const size_t all = candidates_.size();
    const size_t skipped = all - examples_.size();
    const bool are_few = all >= large_split ? 10 * skipped < all : 2 * skipped <= all;
    if (are_few) return;
    say_warnings(warnings_);
    refuse("{}: {} of its {} images are unusable, such as {}; mend them, or take them out of the split",
           dataset_.where(split_), skipped, all,
           std::ranges::find(candidates_, false, &ScannedImage::is_usable)->image);
  }

  void report_strays(std::vector<std::string> strays) {
    threads_.run(std::ssize(strays), [&](int64_t index, int /*thread*/) {
      if (!has_boxes(strays[index], scheme_)) strays[index].clear();
    });
    for (const std::string& path : strays) {
      if (!path.empty()) warnings_.push_back(path + ": labels not used: there is no image of that name");
    }
  }

  /// Warns if a labelling tool's classes.txt, by which it numbered the classes, has another order than
  /// data.yaml.
  void compare_names(const std::string& list) {
    std::vector<std::string> names;
    try {
      names = read_names_file(list);
    } catch (const InputError&) {
      return;
    }
    for (int id = 0; id < std::ssize(names) && !scheme_.is_merged; ++id) {
      const int listed = scheme_.id_of(names[id]);
      if (listed < 0 || listed >= scheme_.classes || std::ssize(scheme_.ids) < scheme_.classes ||
          listed == id)
        continue;
      warnings_.push_back(
          fmt::format("{}:{}: '{}' is class {} here but {} in {}: names may be in the wrong order", list,
                      id + 1, names[id], id, listed, dataset_.path().string()));
      return;
    }
  }

  [[noreturn]] void refuse_empty() const {
    const ScannedImage& first = candidates_.front();
    std::string cause = first.coco != nullptr
                            ? first.coco->name + " has no annotations"
                            : "labels were looked for in " + LabelFinder::usual_folder(first.image) +
                                  ", in Annotations and beside the images";
    const bool found_labels = std::ranges::any_of(candidates_, [](const ScannedImage& candidate) {
      return candidate.coco != nullptr || candidate.cvat.file != nullptr || !candidate.label_files.empty();
    });
    if (first.cvat.file != nullptr) cause = first.cvat.file->name() + " has no shapes for these images";
    if (!warnings_.empty())
      cause = found_labels || examples_.empty() ? warnings_[0] : cause + "; " + warnings_[0];
    if (warnings_.empty() && first.cvat.file == nullptr && !unknown_files_.empty())
      cause += fmt::format("; yoke does not know the format of {}", fmt::join(unknown_files_, ", "));
    if (!other_formats_.empty())
      cause = fmt::format("{}", fmt::join(summarise_warnings(other_formats_, 3), "\n"));
    refuse("the {} split has no usable boxes: {}", split_, cause);
  }

  const DatasetFile& dataset_;
  const std::string& split_;
  const ThreadPool& threads_;
  LabelScheme scheme_;
  std::vector<CocoFile> cocos_;
  std::vector<ScannedImage> candidates_;
  std::vector<ListedSet> sets_;
  std::unordered_map<std::string, int> listed_;
  std::vector<Relocation> relocations_;
  std::vector<std::string> image_folders_, warnings_;
  /// Warnings about label files of other formats, and files near the images that may be such.
  std::vector<std::string> other_formats_, unknown_files_;
  Split examples_;
};

}  // namespace

Split scan_split(const DatasetFile& dataset, const std::string& split, const ThreadPool& threads,
                 std::vector<std::string>& warnings, LabelKind wanted) {
  const auto scan_part = [&](const DatasetFile& part, const std::string& name) {
    Scan scan(part, name, threads, wanted);
    ScannedPart scanned = scan.run();
    // Splits can share folders and files.
    const std::unordered_set<std::string> earlier(warnings.begin(), warnings.end());
    for (const std::string& warning : scan.warnings()) {
      if (!earlier.contains(warning)) warnings.push_back(warning);
    }
    return scanned;
  };
  return join_split(dataset, split, wanted, scan_part, warnings);
}

int scan_threads(std::optional<size_t> memory_limit, int most) {
  // A progressive JPEG of 24 megapixels takes up to 160 MiB, and the program needs room too.
  constexpr size_t thread_bytes = 256 << 20;
  return static_cast<int>(std::clamp<size_t>(memory_limit ? *memory_limit / thread_bytes : most, 1, most));
}

}  // namespace yoke
