#include <opencv2/imgproc.hpp>

#include "data/augment/samples.h"
#include "data/augment/tile_labels.h"
#include "data/held_out.h"
#include "tasks/average_precision.h"
#include "tasks/detect/review.h"
#include "tasks/detect/task.h"
#include "tests/data/small_dataset.h"

namespace yoke {
namespace {

using RegionCause = UnlabelledRegion::Cause;
using NameList = std::vector<std::string>;

std::string voc_with(const NameList& names, bool is_difficult = false) {
  std::string text;
  for (int left = 1; const std::string& name : names) {
    text += fmt::format(
        "<object><name>{}</name><difficult>{:d}</difficult><bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>{}</"
        "xmax>"
        "<ymax>4</ymax></bndbox></object>",
        name, is_difficult, left, left + 3);
    left += 4;
  }
  return "<annotation>" + text + "</annotation>";
}

std::vector<int> classes_in(const Example& example) {
  return labels_of(example).classes;
}

/// `street` has YOLO's text, and `site` Pascal VOC's XML.
struct TwoSources : SmallDataset {
  static constexpr auto both = "sources:\n- data: street/data.yaml\n- data: site\n";
  static constexpr auto rules = "  rename: {worker: person, hardhat: helmet}\n  ignore: [DontCare]\n";

  TwoSources() {
    add_image("street/images/a.png");
    write("street/labels/a.txt", two_lines);
    write("street/data.yaml", "train: images\nval: images\nnames: [Car, person]");
    add_image("site/images/b.png");
    write("site/images/b.xml", voc_with({"hardhat", "DontCare", "worker"}));
    write("site/data.yaml", "train: images\nval: images\nnames: [hardhat, worker]");
  }
  NameList names() const { return DatasetFile(*this / "data.yaml").names(); }
};

TEST_CASE("sources of any format are joined by class name") {
  TwoSources data;
  const std::string sources = std::string(TwoSources::both) + TwoSources::rules;
  const Split all = data.scan("names: [person, car, helmet]\n" + sources);
  data.check_warnings({});
  REQUIRE(all.size() == 2);
  CHECK(classes_in(all[0]) == std::vector{1, 0});
  REQUIRE(all[0].unlabelled.size() == 1);
  CHECK(*all[0].unlabelled[0].classes == std::vector{2});
  CHECK(classes_in(all[1]) == std::vector{2, 0});
  REQUIRE(all[1].unlabelled.size() == 2);
  CHECK(all[1].unlabelled[0] == UnlabelledRegion::of_box(RegionCause::ignored, {0.25, 0, 0.5, 0.5}));
  CHECK(*all[1].unlabelled[1].classes == std::vector{1});

  data.scan(sources);
  CHECK(data.names() == NameList{"Car", "person", "helmet"});

  // A rule for all sources must not make `street` one that labels helmets.
  const Split shared =
      data.scan(TwoSources::both + std::string("rename: {hardhat: helmet, typo: worker}\ndrop: DontCare"));
  CHECK(*shared[0].unlabelled.at(0).classes == std::vector{2, 3});
  CHECK(shared[1].unlabelled.size() == 1);
  data.check_warnings({"no class is named 'typo'"});

  CHECK(classes_in(data.scan("names: [person]\ndrop: others\n" + sources)[0]) == std::vector{0});
  data.write("street/data.yaml", "train: images\nval: images\nnames: [Car, person, helmet]");
  CHECK(data.scan(sources)[0].unlabelled.empty());
  data.check_warnings({"street/data.yaml names helmet, but has no such object"});
}

TEST_CASE("a faulty list of sources is refused with its cause") {
  TwoSources data;
  const std::string both = TwoSources::both;
  const std::string sources = both + TwoSources::rules;
  data.write("numbers.yaml", "train: street/images\nnc: 2");
  for (const auto& [text, mention] : std::vector<std::pair<std::string, std::string>>{
           {"names: [person, helmet]\n" + sources, "the class 'Car'"},
           {both, "DontCare"},
           {both + "  renames: {a: b}", "no key 'renames'"},
           {both + "  rename: [a, b]", "must map"},
           {both + "  rename: {worker: }", "no new name"},
           {both + "  rename: {worker: a}\n  ignore: worker", "given twice"},
           {both + "  drop: [hardhat, worker, DontCare]", "none of its classes"},
           {both + "- data: nowhere/data.yaml", "nowhere/data.yaml does not exist"},
           {both + "- data.yaml", "has 'sources' itself"},
           {both + "- numbers.yaml", "has no 'names'"},
           {both + "- {train: images}", "needs the path"},
           {"sources: []", "must list"},
           {"nc: 7\n" + sources, "'nc' is wrong"},
           {"train: street/images\nnc: 2\n" + both, "both 'sources' and 'train'"},
           {"val: street/images\n" + both, "needs the 'names'"}}) {
    check_refused([&] { data.scan(text); }, {mention});
  }
  check_refused([&] { data.scan(sources, true); }, {"--single-cls", "street/data.yaml"});
  CHECK(data.scan("train: street/images\nnc: 2\nsources: [a camera, {url: b}]").size() == 1);
}

TEST_CASE("rename, ignore and drop work without sources") {
  TwoSources data;
  const std::string street = "train: street/images\nnames: [car, person]\n";
  CHECK(classes_in(data.scan(street + "rename: {car: person}")[0]) == std::vector{0, 0});
  CHECK(data.names() == NameList{"person"});
  data.scan(street + "rename: {car: person, person: car}");
  CHECK(data.names() == NameList{"person", "car"});
  for (const bool is_single : {false, true}) {
    const Split examples = data.scan(street + "ignore: [car]", is_single);
    CHECK(examples[0].labels == std::vector<Label>{{0, 0.75F, 0.5F, 0.25F, 0.5F}});
    CHECK(examples[0].unlabelled ==
          std::vector{UnlabelledRegion::of_label(RegionCause::ignored, two_labels[0])});
  }
  const Split site = data.scan("train: site/images\nnames: [person]\nrename: {worker: person}\ndrop: others");
  CHECK((site[0].labels.size() == 1 && site[0].labels[0].x == 0.625F && site[0].unlabelled.empty()));
  check_refused([&] { data.scan(street + "rename: {worker: persn}"); }, {"data.yaml:3", "persn"});
  check_refused([&] { data.scan(street + "ignore: [car, person]"); }, {"leave none"});

  // An ignored object needs no polygon.
  data.write("street/labels/a.txt", "0 0.5 0.5 0.2 0.2\n1 0 0 1 0 1 1");
  const DatasetFile outlined(data.write("data.yaml", street + "ignore: car"));
  CHECK(scan_split(outlined, "train", ThreadPool(), data.warnings, LabelKind::polygon)[0].polygons.size() ==
        1);
}

TEST_CASE("a source without val holds out some of its own images") {
  TwoSources data;
  for (int i = 0; i < 12; ++i) {
    data.add_image(fmt::format("street/images/{}.png", i), {20 + i, 8});
    data.write(fmt::format("street/labels/{}.txt", i), two_lines);
  }
  data.write("street/data.yaml", "train: images\nval: 0.3\nnames: [car, person]");
  const auto count = [&](const std::string& keys, int part) {
    const DatasetFile file(data.write("data.yaml", keys + TwoSources::both + TwoSources::rules));
    const TrainingSplits splits = read_training_splits(
        file, [&](const std::string& name) { return scan_split(file, name, ThreadPool(), data.warnings); });
    return std::pair(std::ranges::count(splits.training, part, &Example::part),
                     std::ranges::count(splits.validation, part, &Example::part));
  };
  const auto [trained, scored] = count("", 0);
  CHECK((scored >= 2 && scored <= 6 && trained + scored == 13));
  CHECK(count("", 1).second == 1);
  // The file's own val replaces those of its sources.
  const std::string own = "names: [car, person, helmet]\nval: street/images\n";
  CHECK(count(own, 0).first == 13);
  CHECK(count(own, -1).second == 13);
  CHECK(count(own, 1).second == 0);
}

TEST_CASE("sets whose class ids collide are caught") {
  SmallDataset data;
  for (const char* set : {"a", "b"}) {
    data.add_image(fmt::format("{}/train/images/1.png", set));
    data.write(fmt::format("{}/train/labels/1.txt", set), "0 0.5 0.5 0.2 0.2");
  }
  const std::string listed = "train: [a/train/images, b/train/images]\n";
  data.scan(listed + "names: [cat, dog]");
  data.check_warnings({"class ids may collide"});
  data.write("b/data.yaml", "names: [dog]");
  check_refused([&] { data.scan(listed + "names: [cat, dog]"); },
                {"collide", "b/data.yaml", "'dog'", "sources"});
  CHECK(data.scan(listed + "names: [cat, dog]", true).size() == 2);
  data.scan(listed + "names: [hound]");
  data.check_warnings({"class ids may collide"});
  data.scan(listed + "names: [dog]");
  data.check_warnings({});

  // Labels that have been renumbered are right, but each set still lacks the other's class.
  data.write("a/classes.txt", "cat\n");
  data.write("b/train/labels/1.txt", "1 0.5 0.5 0.2 0.2");
  data.scan(listed + "names: [cat, dog]");
  data.check_warnings({"a/classes.txt lacks dog"});
}

TEST_CASE("difficult objects and crowds become regions, and are not trained on") {
  SmallDataset data;
  data.add_image("a.png", {64, 32});
  data.write("a.xml", replaced(voc_with({"dog"}, true), "<ymax>4", "<ymax>20"));
  const Split difficult = data.scan(cat_and_dog + "train: .");
  cv::Mat image(64, 64, CV_8UC3);
  const ImageStore images(difficult, 64, false, Framing::letterbox);
  const Instances sample = TrainingSamples(images, {}, 0, 0).render(0, image);
  CHECK(sample.empty());
  REQUIRE(sample.unlabelled.size() == 1);
  CHECK(*sample.unlabelled[0].classes == std::vector{1});
  CHECK(iou(sample.unlabelled[0].bounds(), {0, 0.25, 4 / 64.0, 36 / 64.0}) > 0.999);

  data.write("coco.json",
             R"({"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 5, "name": "hound"}],
      "annotations": [{"image_id": 1, "category_id": 5, "bbox": [0, 0, 8, 8]},
                      {"image_id": 1, "category_id": 5, "bbox": [32, 0, 32, 16], "iscrowd": 1}]})");
  const Split crowded = data.scan(cat_and_dog + "train: .\ntrain_json: coco.json\nrename: {hound: dog}");
  REQUIRE(crowded[0].unlabelled.size() == 1);
  CHECK(crowded[0].unlabelled[0].bounds() == BoundingBox{0.5, 0, 1, 0.5});
  CHECK(*crowded[0].unlabelled[0].classes == std::vector{1});
}

// Red images lack class 0 and blue ones class 2, so a pixel's colour tells what it must not teach.
TEST_CASE("each part of an augmented sample hides the classes that its own source lacks") {
  constexpr int sample_side = 96;
  SmallDataset data;
  Split examples;
  for (int i = 0; i < 12; ++i) {
    const int lacking = 2 * (i % 2);
    const cv::Mat pixels(60 + 5 * i, 110 - 3 * i, CV_8UC3,
                         lacking == 0 ? cv::Scalar(0, 0, 255) : cv::Scalar(255, 0, 0));
    examples.push_back({.image = data.write(fmt::format("{}.png", i), encode_image("a.png", pixels)),
                        .width = pixels.cols,
                        .height = pixels.rows,
                        .labels = {{1, 0.25F, 0.25F, 0.3F, 0.3F}},
                        .polygons = {{{0.1F, 0.1F}, {0.4F, 0.1F}, {0.4F, 0.4F}, {0.1F, 0.4F}}},
                        .unlabelled = {UnlabelledRegion::whole_image(class_list({lacking}))}});
  }
  const ImageStore images(examples, sample_side, false, Framing::letterbox);
  const Augmentation warped{.mosaic = 0.8,
                            .fliplr = 0.5,
                            .flipud = 0.5,
                            .degrees = 45,
                            .translate = 0.2,
                            .scale = 0.5,
                            .shear = 10,
                            .perspective = 0.002,
                            .mosaic_of_9 = 0.3};
  std::vector<Augmentation> recipes(7, warped);
  recipes[2].mixup = recipes[3].cutmix = recipes[4].paste_in = recipes[5].copy_paste = recipes[6].copy_paste =
      1;
  recipes[6].copy_paste_mode = CopyPasteMode::mixup;
  for (size_t recipe = 0; recipe < recipes.size(); ++recipe) {
    const std::vector<std::vector<int>> quads(recipe == 1 ? examples.size() : 0, {0, 1, 2, 3});
    const TrainingSamples samples(images, recipes[recipe], recipe, 0, {}, quads);
    for (int slot = 0; slot < std::ssize(examples); ++slot) {
      cv::Mat image(sample_side, sample_side, CV_8UC3);
      std::vector<int32_t> bits(image.total());
      draw_unlabelled(samples.render(slot, image).unlabelled, sample_side, sample_side, bits);
      std::array<cv::Mat, 3> channels;
      cv::split(image, channels.data());
      for (const int id : {0, 2}) {
        INFO("recipe ", recipe, ", slot ", slot, ", class ", id);
        const cv::Mat shown = channels.at(id) - channels[1] > 40;
        const cv::Mat hidden = (cv::Mat(image.size(), CV_32S, bits.data()) & (1 << id)) != 0;
        // Resampling blurs an edge, and a pasted outline is drawn at its image's resolution.
        const auto beyond = [](const cv::Mat& one, const cv::Mat& other) {
          cv::Mat wider;
          cv::dilate(other, wider, {}, {-1, -1}, 2);
          return cv::countNonZero((one & ~wider)(cv::Rect(2, 2, sample_side - 4, sample_side - 4)));
        };
        CHECK(beyond(shown, hidden) == 0);
        // What is pasted over stays hidden, and so does the padding around images that all lack the class.
        if (recipe < 2) CHECK(beyond(hidden & (channels.at(2 - id) - channels[1] > 40), shown) == 0);
      }
    }
  }
}

TEST_CASE("a tile has the regions that reach into it") {
  Example image{{}, 200, 100, {}};
  image.unlabelled = {UnlabelledRegion::of_box(RegionCause::ignored, {0, 0.5, 0.05, 1})};
  const Split tiles = cut_into_tiles({image}, 100, false);
  const auto is_first = [](const Example& one) { return one.tile->level == 0 && one.tile->left == 0; };
  for (const Example& tile : tiles) {
    if (tile.tile->level == 0) REQUIRE(tile.unlabelled.size() == (is_first(tile) ? 1 : 0));
    if (is_first(tile)) CHECK(iou(tile.unlabelled[0].bounds(), {0, 0.5, 0.1, 1}) > 0.999);
  }
  CHECK(std::ranges::count_if(tiles, is_first) == 1);
}

TEST_CASE("a prediction where the labels say nothing is neither right nor wrong") {
  const Instances truth{
      .classes = {0},
      .boxes = {{0, 0, 10, 10}},
      .unlabelled = {UnlabelledRegion::of_box(RegionCause::source, {0, 0, 100, 100}, class_list({2})),
                     UnlabelledRegion::of_box(RegionCause::crowd, {0, 0, 50, 50}, class_list({0})),
                     UnlabelledRegion::of_box(RegionCause::ignored, {80, 80, 100, 100})}};
  // The object, one of an unlabelled class on it, two in the crowd, and one each mostly in and out of the
  // rest.
  const Instances found{.classes = {0, 2, 0, 1, 1, 1},
                        .boxes = {{0, 0, 10, 10},
                                  {0, 0, 10, 10},
                                  {20, 20, 30, 30},
                                  {20, 20, 30, 30},
                                  {76, 80, 86, 90},
                                  {74, 80, 84, 90}},
                        .scores = {0.9F, 0.8F, 0.7F, 0.6F, 0.5F, 0.4F}};
  const std::vector<bool> excused{false, true, true, false, true, false};
  const auto outcomes = AveragePrecision(3, BoxIou()).outcomes_of(found, truth);
  for (size_t i = 0; i < found.size(); ++i) {
    CHECK(outcomes[i].correct == (i == 0 ? 0x3ff : 0));
    CHECK(outcomes[i].ignored == (excused[i] ? 0x3ff : 0));
  }
  const Pairing pairing(DetectionTask(), found, truth);
  CHECK(pairing.is_excused == excused);
  CHECK(pairing.mistakes() == 2);
}

}  // namespace
}  // namespace yoke
