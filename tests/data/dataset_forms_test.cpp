// Datasets as their owners have them: paths from elsewhere, other tools' formats, and no validation split.
#include <numbers>
#include <set>

#include "data/geometry/contour.h"
#include "data/held_out.h"
#include "tests/data/small_dataset.h"

namespace yoke {
namespace {

/// Runs in a folder, as a user would.
class WorkingFolder {
 public:
  explicit WorkingFolder(const fs::path& folder) { fs::current_path(folder); }
  WorkingFolder(const WorkingFolder&) = delete;
  ~WorkingFolder() { fs::current_path(before_); }

 private:
  fs::path before_ = fs::current_path();
};

TEST_CASE("paths from another machine or trainer lead to the only place that they can mean") {
  const SmallDataset dataset;
  for (const char* folder : {"a/b/c/parts/train/images", "a/b/c/parts/valid/images", "a/b/c/yolov5/data"})
    create_directories(dataset / folder);
  const WorkingFolder working(dataset / "a/b/c/yolov5");
  const auto folder_for = [&](const std::string& file, const std::string& text, const std::string& split) {
    const DatasetFile data(dataset.write("a/b/c/" + file, "nc: 1\n" + text));
    return data.sources(split).at(0).images.lexically_relative(dataset / "a/b/c").string();
  };
  const std::string relative = "\ntrain: train/images\nval: valid/images";
  for (const auto& [file, text] : std::vector<std::pair<std::string, std::string>>{
           {"parts/data.yaml", "train: D:\\work\\set\\train\\images\nval: D:\\work\\set\\valid\\images\\"},
           {"parts/data.yaml",
            "train: /kaggle/input/x/train/images\nvalidation: /kaggle/input/x/valid/images"},
           {"parts/data.yaml", "path: /content/drive/MyDrive/set" + relative},
           {"parts/data.yaml", "path: C:/Users/me/set\ntrain: ../train/images\nvalid: ../valid/images"},
           {"parts/data.yaml", "path: ../datasets/renamed" + relative},
           {"parts/data.yaml", "s: &s {train: train/images, val: gone}\n<<: [*s]\nval: valid/images"},
           {"data.yaml", "path: /content/renamed" + relative},
           {"yolov5/data/set.yaml", "path: ../parts" + relative},
           {"yolov5/conf/sets/set.yaml", "path: ../parts" + relative},
           {"yolov5/conf/sets/set.yaml", "train: ../parts/train/images\nval: ../parts/valid/images"}}) {
    INFO(text);
    CHECK(folder_for(file, text, "train") == "parts/train/images");
    CHECK(folder_for(file, text, "val") == "parts/valid/images");
  }

  // One split is not taken from this dataset and the next from another, nor are two made one.
  create_directories(dataset / "a/b/c/test/images");
  for (const std::string start : {"", "/content/set/"}) {
    const std::string text = fmt::format("train: {0}train/images\ntest: {0}test/images", start);
    check_refused([&] { folder_for("parts/data.yaml", text, "test"); }, {"data.yaml:3", "does not exist"});
  }
  check_refused([&] { folder_for("parts/data.yaml", "train: /x/train/images\nval: /y/train/images", "val"); },
                {"data.yaml:3", "holds the images of"});
  create_directories(dataset / "a/b/c/copy/train/images");
  check_refused([&] { folder_for("data.yaml", "path: /content/renamed" + relative, "train"); },
                {"could mean", "copy/train/images", "parts/train/images"});
}

TEST_CASE("a split may list its images, and a dataset may be Darknet's") {
  SmallDataset dataset;
  dataset.add_image("data/obj/a.jpg");
  dataset.add_image("data/obj/b.jpg");
  dataset.write("data/obj/a.txt", two_lines);
  const Split listed =
      dataset.scan(cat_and_dog + "train: [data/obj/a.jpg, 'C:\\set\\data\\obj\\b.jpg', gone.jpg]");
  REQUIRE(listed.size() == 2);
  CHECK(listed[0].labels == two_labels);
  dataset.check_warnings({"gone.jpg"});

  dataset.write("data/train.txt", "data/obj/a.jpg\r\n");
  dataset.write("data/it's.list", "cat\r\ndog\r\n");
  const std::string text =
      "# Pets\r\nclasses= 2\r\ntrain  = data/train.txt # all\r\nvalid = data/test.txt\r\n"
      "names = /mydrive/it's.list\r\nbackup = backup/\r\n";
  for (const std::string& saved : {text, as_utf16(text), "\uFEFF" + text}) {
    const DatasetFile data(dataset.write("data/obj.data", saved));
    CHECK(data.names() == std::vector<std::string>{"cat", "dog"});
    CHECK(scan_split(data, "train", ThreadPool(), dataset.warnings).at(0).labels == two_labels);
    CHECK(data.held_out().value().reason.ends_with("data/test.txt does not exist"));
  }
  check_refused([&] { DatasetFile(dataset.write("data/obj.data", replaced(text, "= 2", "= 3"))); },
                {"obj.data:5", "2 names"});
  check_refused([&] { DatasetFile(dataset.write("data/obj.data", text + "top 5")); },
                {"obj.data:7", "key = value"});
}

std::string labelme_json(const std::string& shapes, size_t image_bytes = 0) {
  return fmt::format(R"({{"version": "5.4.1", "shapes": [{}], "imagePath": "..\\a.jpg", "imageData": "{}",
"imageHeight": 16, "imageWidth": 32}})",
                     shapes, std::string(image_bytes, 'A'));
}

TEST_CASE("LabelMe's shapes become boxes and polygons") {
  SmallDataset dataset;
  dataset.add_image("a.jpg", {32, 16});
  const auto scan = [&](const std::string& json) {
    dataset.write("a.json", json);
    return dataset.scan(cat_and_dog + "train: .").at(0);
  };
  const std::string shapes = R"({"label": "cat", "points": [[24, 6], [8, 2]], "shape_type": "rectangle"},
{"label": "dog", "points": [[20, 4], [28.0, 4], ["24", 12]], "group_id": null})";
  for (const std::string& json :
       {labelme_json(shapes), labelme_json(shapes, 100000), as_utf16(labelme_json(shapes, 100000)),
        "\uFEFF" + labelme_json(shapes, 100000)}) {
    const Example example = scan(json);
    CHECK(example.labels == two_labels);
    CHECK(example.polygons == std::vector<Polygon>{{}, {{0.625F, 0.25F}, {0.875F, 0.25F}, {0.75F, 0.75F}}});
    CHECK(example.label_frame.size == ImageSize{32, 16});
    CHECK(dataset.warnings.empty());
  }

  const Example round =
      scan(labelme_json(R"({"label": "cat", "points": [[16, 8], [16, 12]], "shape_type": "circle"},
{"label": "nose", "points": [[1, 1]], "shape_type": "point"},
{"label": "dog", "points": [[0, 0], [4, 0], [4, 4]], "group_id": 1},
{"label": "dog", "points": [[8, 8], [16, 8], [16, 16]], "group_id": 1})"));
  CHECK(round.labels == std::vector<Label>{{0, 0.5F, 0.5F, 0.25F, 0.5F}, {1, 0.25F, 0.5F, 0.5F, 1}});
  CHECK(32 * 16 * area_of(to_contour(round.polygons.at(0))) ==
        doctest::Approx(16 * std::numbers::pi).epsilon(0.01));
  CHECK(32 * 16 * area_of(to_contour(round.polygons.at(1))) == doctest::Approx(8 + 32));
  dataset.check_warnings({"a.json: shape 2: shape skipped: a \"point\""});

  scan(labelme_json(shapes));
  const Split outlined = scan_split(DatasetFile(dataset / "data.yaml"), "train", ThreadPool(),
                                    dataset.warnings, LabelKind::polygon);
  CHECK(outlined.at(0).polygons.at(0) ==
        Polygon{{0.25F, 0.125F}, {0.75F, 0.125F}, {0.75F, 0.375F}, {0.25F, 0.375F}});

  check_refused([&] { scan(labelme_json(replaced(shapes, "dog", "fox"))); }, {"a.json: shape 2", "fox"});
  check_refused([&] { scan(labelme_json(shapes, 100000).substr(0, 90000)); }, {"a.json:2", "not valid JSON"});
  dataset.write("a.txt", "1 0.5 0.5 0.5 0.5");
  CHECK(scan(labelme_json(shapes)).labels.size() == 1);
}

const std::string cvat_images = R"(<?xml version="1.0"?>
<annotations><version>1.1</version>
<image name="a.jpg" subset="train" width="16" height="8"><tag label="day"/>
  <box label="cat" xtl="4" ytl="1" xbr="12.00" ybr="3"><attribute name="age">1</attribute></box>
  <box label="dog" xtl="10" ytl="2" xbr="14" ybr="6" rotation="90"/></image>
<image name="a.jpg" subset="val" width="16" height="8"><polygon label="dog" points="0,0;8,0;8,4"/>
  <ellipse label="cat" cx="8" cy="4" rx="2" ry="4" rotation="90"/><points label="eye" points="1,1"/></image>
</annotations>)";

TEST_CASE("CVAT's images are found by their subset and name") {
  SmallDataset dataset;
  dataset.add_image("images/train/a.jpg");
  dataset.add_image("images/val/a.jpg");
  const auto scan = [&](const std::string& xml, const std::string& split) {
    dataset.write("annotations.xml", xml);
    return dataset.scan(cat_and_dog + "train: " + split);
  };
  for (const std::string& xml : {cvat_images, as_utf16(cvat_images), "\uFEFF" + cvat_images}) {
    const Example example = scan(xml, "images/train").at(0);
    CHECK(example.labels == two_labels);
    // Turned clockwise, the top left corner comes to the top right.
    CHECK(example.polygons.at(1).at(0) == std::array{0.875F, 0.25F});
    CHECK(dataset.warnings.empty());
  }
  CHECK(scan(cvat_images, "images/val").at(0).labels ==
        std::vector<Label>{{1, 0.25F, 0.25F, 0.5F, 0.5F}, {0, 0.5F, 0.5F, 0.5F, 0.5F}});
  dataset.check_warnings({"annotations.xml:7: shape skipped"});
  check_refused([&] { scan(replaced(cvat_images, "dog", "fox"), "images"); }, {"annotations.xml:5", "fox"});
  check_refused([&] { scan("", "images"); }, {"annotations.xml:1", "not valid XML"});
  check_refused([&] { scan(cvat_images.substr(0, 200), "images"); }, {"annotations.xml:4", "not valid XML"});

  // An image of the same name elsewhere gets nobody else's labels.
  dataset.add_image("images/extra/a.jpg");
  CHECK(scan(cvat_images, "[images/extra, images/train]").at(0).labels.empty());
  dataset.check_warnings({"does not list them"});
  fs::rename(dataset / "images/train", dataset / "images/first");
  fs::rename(dataset / "images/val", dataset / "images/second");
  check_refused([&] { scan(cvat_images, "images/first"); }, {"several images"});
}

TEST_CASE("CVAT's tracks give each frame its shapes") {
  SmallDataset dataset;
  for (int frame = 0; frame < 5; ++frame) dataset.add_image(fmt::format("images/frame_{:06}.PNG", frame));
  dataset.write("annotations.xml", R"(<annotations><meta><task><stop_frame>4</stop_frame>
<original_size><width>16</width><height>8</height></original_size></task></meta>
<track id="0" label="cat"><box frame="0" outside="0" xtl="0" ytl="1" xbr="8" ybr="3"/>
<box frame="2" outside="0" xtl="8" ytl="1" xbr="16" ybr="3"/><box frame="3" outside="1" xtl="8" ytl="1" xbr="16" ybr="3"/></track>
<track id="1" label="dog"><box frame="1" outside="0" xtl="10" ytl="2" xbr="14" ybr="6"/></track>
<track id="2" label="pose"><track label="nose"><points frame="1" points="1,1"/></track></track></annotations>)");
  const Split frames = dataset.scan(cat_and_dog + "train: images");
  std::vector<size_t> counts;
  for (const Example& frame : frames) counts.push_back(frame.labels.size());
  CHECK(counts == std::vector<size_t>{1, 2, 1, 0, 0});
  CHECK(frames[1].labels == two_labels);
  CHECK(dataset.warnings.empty());
}

TEST_CASE("painted masks become outlines for segmentation, and boxes otherwise") {
  SmallDataset dataset;
  dataset.add_image("labelme/a.jpg", {32, 16});
  dataset.add_image("cvat/a.jpg", {32, 16});
  // Both are an L: a block of 8 by 8 pixels without its top right quarter.
  dataset.write("labelme/a.json",
                labelme_json(R"({"label": "cat", "shape_type": "mask", "points": [[4, 2], [11, 9]],
"mask": "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAAAAADhZOFXAAAAHUlEQVR4nGNk)"
                             R"(ZGBg+M/AwMDEAAWYDEaQGuxScAYARYsBEK/00HcAAAAASUVORK5CYII="})"));
  dataset.write("cvat/annotations.xml", R"(<annotations><image name="a.jpg">
<mask label="cat" left="4" top="2" width="8" height="8" rle="0, 4, 4, 4, 4, 4, 4, 4, 4, 32"/></image></annotations>)");
  const DatasetFile data(dataset.write("data.yaml", cat_and_dog + "train: [labelme, cvat]"));
  for (const LabelKind wanted : {LabelKind::box, LabelKind::polygon}) {
    const Split examples = scan_split(data, "train", ThreadPool(), dataset.warnings, wanted);
    REQUIRE(examples.size() == 2);
    for (const Example& example : examples) {
      CHECK(example.labels == std::vector<Label>{{0, 0.25F, 0.375F, 0.25F, 0.5F}});
      if (wanted == LabelKind::polygon)
        CHECK(32 * 16 * area_of(to_contour(example.polygons.at(0))) == doctest::Approx(48));
    }
  }
}

TEST_CASE("labels of other formats are named with their format") {
  for (const auto& [name, text, format] : std::vector<std::array<std::string, 3>>{
           {"set/images/_annotations.csv", "filename,width,height,class,xmin,ymin,xmax,ymax",
            "TensorFlow's CSV"},
           {"set/annotations/all.json", R"({"images": [{"file_name": "a.jpg"}]})", "'train_json'"},
           {"set/images/a.json", R"({"objects": [{"classTitle": "cat"}]})", "Supervisely"},
           {"set/ann/a.jpg.json", R"({"objects": [{"classTitle": "cat"}]})", "Supervisely"},
           {"set/labels/a.txt", "Car 0 0 1.5 1 2 8 6 1.4 1.6 3.6 -0.6 1.7 46.7 -1.59", "KITTI"},
           {"set/annotations/a.txt", "1,2,5,5,1,4,0,0", "VisDrone"}}) {
    SmallDataset dataset;
    dataset.add_image("set/images/a.jpg");
    dataset.write(name, text);
    check_refused([&] { dataset.scan(cat_and_dog + "train: set/images"); }, {name, format});
  }
}

std::set<uint64_t> fingerprints_of(const Split& examples) {
  std::set<uint64_t> found;
  for (const Example& example : examples) found.insert(example.fingerprint);
  return found;
}

TEST_CASE("a held-out share stays when images are added, renamed or copied") {
  Split all;
  const auto add = [&](int count) {
    for (int i = 0; i < count; ++i) {
      const std::string name = fmt::format("{}.jpg", all.size());
      all.push_back({name, 16, 8, two_labels, {}, digest_of(name)});
    }
  };
  // However few they are, both sides get some, and the share is not far off.
  add(1);
  CHECK(hold_out(all, 0.2).validation.empty());
  while (all.size() < 100) {
    add(1);
    const TrainingSplits splits = hold_out(all, 0.2);
    const double wanted = 0.2 * static_cast<double>(all.size());
    CHECK(splits.training.size() + splits.validation.size() == all.size());
    CHECK(splits.validation.size() >= wanted / 2);
    CHECK(splits.validation.size() <= std::max(1.0, 1.5 * wanted));
  }
  add(900);
  const TrainingSplits before = hold_out(all, 0.2);
  for (Example& example : all) example.image = "moved/x" + example.image.string();
  all.push_back(before.validation[0]);
  add(1000);
  std::ranges::reverse(all);
  const TrainingSplits after = hold_out(all, 0.2);
  CHECK(std::ranges::includes(fingerprints_of(after.validation), fingerprints_of(before.validation)));
  CHECK(std::ranges::includes(fingerprints_of(after.training), fingerprints_of(before.training)));
  CHECK(!fingerprints_of(after.training).contains(before.validation[0].fingerprint));

  for (size_t i = 0; i < all.size(); ++i) all[i].image = fmt::format("{}_jpg.rf.{}.jpg", i / 3, i);
  CHECK(hold_out(all, 0.2).validation.size() % 3 == 0);
}

}  // namespace
}  // namespace yoke
