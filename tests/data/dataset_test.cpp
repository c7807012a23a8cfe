#include "data/dataset.h"

#include <thread>

#include "data/codecs/encoding.h"
#include "data/scan.h"
#include "data/statistics.h"
#include "data/warnings.h"
#include "engine/io/choice_cache.h"
#include "tasks/detect/anchor_fitting.h"
#include "tests/data/small_dataset.h"

namespace yoke {
namespace {

TEST_CASE("label files read the same however they were saved") {
  const Scratch scratch;
  for (const std::string& text : std::vector<std::string>{
           two_lines,
           as_utf16(two_lines),
           "\uFEFF0 0.5 0.25 0.5 0.25\r\n\r\n1 0.75 0.5 0.25 0.5",
           "0 0.5 0.25 0.5 0.25\r1 0.75 0.5 0.25 0.5\r",
           " 0.0\t5e-1\t0.25\t0.5\t0.25 \n1,0.75,0.5,0.25,0.5,,\n,,,,\n",
           "0;0,5;0,25;0,5;0,25\n1 0,75 0,5 0,25 0,5",
           "0,\"0,5\",\"0,25\",\"0,5\",\"0,25\"\n\"1\", \"0.75\", +0.5, .25, 0.5",
           "0 0.5 0.25 0.5 0.25 0.9\n1 0.625 0.25 0.875 0.25 0.75 0.75\n",
       }) {
    const LabelFile file = read_yolo_labels(scratch.write("a.txt", text), {2});
    CHECK_MESSAGE(file.labels == two_labels, text);
    CHECK(file.warnings.empty());
  }
  CHECK(read_yolo_labels(scratch / "a.txt", {2}).polygons ==
        std::vector<Polygon>{{}, {{0.625F, 0.25F}, {0.875F, 0.25F}, {0.75F, 0.75F}}});
  CHECK(read_yolo_labels(scratch.write("a.txt", "0 0.5 0.25 0.5 0.25 0.4 0.2 0.6 0.3"), {2, {}, false, true})
            .labels == std::vector{two_labels[0]});
}

TEST_CASE("a bad line costs only itself, and is named") {
  const Scratch scratch;
  for (const std::string line :
       {"0 0.5 0.5", "0 nan 0.5 0.1 0.1", "-1 0.5 0.5 0.1 0.1", "0 320 240 50 50", "0 0.5 0.5 0 0.1",
        "cat 0.5 0.5 0.1 0.1", "0,0,5,0,5,0,1,0,1", "0 0.5 0.5 0.1 0.1 7", "0 0.5 0.25 0.5 0.25"}) {
    const LabelFile file =
        read_yolo_labels(scratch.write("a.txt", replaced(two_lines, "\n", "\n\n" + line + "\n")), {2});
    CHECK_MESSAGE(file.labels == two_labels, line);
    REQUIRE(file.warnings.size() == 1);
    CHECK(file.warnings[0].find("a.txt:3") != std::string::npos);
  }
  check_refused([&] { read_yolo_labels(scratch.write("a.txt", "2 0.5 0.5 0.1 0.1"), {2}); },
                {"a.txt:1", "class 2"});
}

TEST_CASE("a split is a folder, a list file or several of those") {
  SmallDataset dataset;
  dataset.add_image("images/a/one.PNG");
  dataset.add_image("images/a/.hidden/copy.png");
  dataset.add_image("images/b/background.jpg");
  fs::create_directory_symlink("..", dataset / "images/b/loop");
  dataset.write("labels/a/one.txt", two_lines);
  dataset.write("list.txt", "./images/a/one.PNG\r\nimages/b/background.jpg\r\n\r\n");
  dataset.write("lists/cvat.txt", "data/images/a/one.PNG\n../images/b/background.jpg");
  dataset.write("moved.txt",
                as_utf16("\"C:\\sets\\pets\\images\\a\\one.PNG\"\r\n/content/images/b/background.jpg"));
  for (const std::string split :
       {"images", "[images\\a, images/b/]", "list.txt", "../images", "lists/cvat.txt", "moved.txt"}) {
    const Split examples = dataset.scan((cat_and_dog + "train: ").append(split));
    REQUIRE_MESSAGE(examples.size() == 2, split);
    CHECK(examples[0].labels == two_labels);
    CHECK(examples[0].width == 16);
    CHECK(examples[1].labels.empty());
    CHECK(dataset.warnings.empty());
  }
  dataset.write("data.yaml", "# Pets\rnames: [cat, dog]\r");
  CHECK(DatasetFile(dataset / "").names() == std::vector<std::string>{"cat", "dog"});
}

const std::string two_objects = R"(<?xml version="1.0"?>
<annotation><size><width>16</width><height>8</height></size>
<object><name> cat </name><bndbox><xmin>5</xmin><ymin>2</ymin><xmax>12</xmax><ymax>3</ymax></bndbox>
  <part><name>head</name><bndbox><xmin>5</xmin><ymin>2</ymin><xmax>6</xmax><ymax>3</ymax></bndbox></part></object>
<object><name>dog</name><bndbox><xmin>11.0</xmin><ymin>3</ymin><xmax>14</xmax><ymax>6</ymax></bndbox></object>
</annotation>)";

TEST_CASE("labels are found wherever labelling tools put them") {
  const std::vector<std::array<std::string, 3>> layouts{
      {"images/set/images/x/a.b.jpg", "images/set/labels/x/a.b.txt", "images/set/images"},
      {"images/train/a.jpg", "images/train/a.TXT", "images/train"},
      {"Images/a.jpg", "Labels/a.jpg.txt", "Images"},
      {"obj_train_data/a.jpg", "obj_train_data/a.txt", "obj_train_data"},
      {"train/a.jpg", "train/a.xml", "train"},
      {"images/train/a.jpg", "Annotations/a.xml", "images/train"},
      {"images/train/a.jpg", "annotations/train/a.xml", "images/train"},
      {"voc/JPEGImages/a.png", "voc/Annotations/a.xml", "voc/ImageSets/Main/train.txt"}};
  for (const std::array<std::string, 3>& layout : layouts) {
    SmallDataset dataset;
    dataset.add_image(layout[0]);
    dataset.write(layout[1], layout[1].ends_with("xml") ? two_objects : two_lines);
    dataset.write("voc/ImageSets/Main/train.txt", "a\r\n");
    dataset.write("classes.txt", "cat\r\ndog\r\n");
    CHECK_MESSAGE(dataset.scan("train: " + layout[2]).at(0).labels == two_labels, layout[1]);
    CHECK(dataset.warnings.empty());
  }
}

TEST_CASE("Pascal VOC is read however it was saved, and its faults are named") {
  SmallDataset dataset;
  dataset.add_image("a.jpg");
  const auto scan = [&](const std::string& xml) {
    dataset.write("a.xml", xml);
    return dataset.scan(cat_and_dog + "train: .").at(0).labels;
  };
  for (const std::string& xml :
       {as_utf16(two_objects), "\uFEFF" + two_objects, replaced(two_objects, ">16<", ">0<")}) {
    CHECK(scan(xml) == two_labels);
    CHECK(dataset.warnings.empty());
  }
  CHECK(scan(replaced(two_objects, "11.0", "x")).size() == 1);
  dataset.check_warnings({"a.xml:5: object skipped"});
  check_refused([&] { scan(replaced(two_objects, "dog", "fox")); }, {"a.xml:5", "fox"});
  check_refused([&] { scan(two_objects.substr(0, 200)); }, {"a.xml:4", "not valid XML"});
  dataset.add_image("a.jpg", {32, 16});
  CHECK(scan(two_objects) == two_labels);
  dataset.check_warnings({"labels scaled"});
  dataset.add_image("a.jpg", {8, 16});
  check_refused([&] { scan(two_objects); }, {"a.jpg", "EXIF"});
}

const std::string coco_json = R"({"annotations": [
{"id": 1, "image_id": 7, "category_id": 9, "bbox": [4, 1, 8, 2], "area": 11.5, "segmentation": [[4, 1, 12, 1, 8, 3]]},
{"id": 2, "image_id": 7, "category_id": 4, "bbox": [10.0, 2, 4, 4], "segmentation": [], "attributes": {"id": 5}},
{"id": 3, "image_id": 7, "category_id": 4, "bbox": [0, 0, 8, 8], "iscrowd": 1, "segmentation": {"counts": [1, 2, 3, 4, 5, 6]}}],
"images": [{"id": 7, "file_name": "upload\\1/a.jpg", "width": 16, "height": 8}, {"id": "x", "file_name": "b.jpg"}],
"categories": [{"id": 10, "name": "cat"}, {"id": 4, "name": "dog"}, {"id": 9, "name": "cat"}]})";

TEST_CASE("COCO JSON is read in any order, and its faults are named") {
  SmallDataset dataset;
  dataset.add_image("train/a.jpg");
  dataset.add_image("train/b.jpg");
  const auto scan = [&](const std::string& json) {
    dataset.write("train.json", json);
    return dataset.scan(cat_and_dog + "train: train\ntrain_json: train.json");
  };
  const Split examples = scan("\uFEFF" + coco_json);
  dataset.check_warnings({"crowds"});
  REQUIRE(examples.size() == 2);
  CHECK(examples[0].labels == two_labels);
  CHECK(examples[0].polygons == std::vector<Polygon>{{{0.25F, 0.125F}, {0.75F, 0.125F}, {0.5F, 0.375F}}, {}});
  CHECK((examples[1].coco_file == 0 && examples[1].coco_image == 1));

  for (const std::string box :
       {"[10, 2, 4]", "[NaN, 2, 4, 4]", "[10, 2, 0, 4]", "[0.1, 0.2, 0.4, 0.4]", "null"}) {
    CHECK(count_boxes(scan(replaced(coco_json, "[10.0, 2, 4, 4]", box))) == 1);
    dataset.check_warnings({"crowds", "train.json:3: annotation 2"});
  }
  const std::string polygon_with_nan = R"(null, "segmentation": [[NaN, 1, 8, 1, 8, 6, 2, 6]])";
  CHECK(count_boxes(scan(replaced(coco_json, "[10.0, 2, 4, 4]", polygon_with_nan))) == 1);
  dataset.check_warnings({"crowds", "train.json:3: annotation 2"});
  CHECK(count_boxes(scan(replaced(coco_json, "\"image_id\": 7", "\"image_id\": 8"))) == 1);
  dataset.check_warnings({"no image has the id '8'", "crowds"});
  CHECK(count_boxes(scan(replaced(coco_json, "\"category_id\": 9, ", ""))) == 1);
  dataset.check_warnings({"crowds", "category_id"});
  check_refused([&] { scan(replaced(coco_json, "dog", "fox")); }, {"train.json:3", "fox"});
  check_refused([&] { scan(replaced(coco_json, "\"x\"", "7")); }, {"train.json:5", "two images"});
  check_refused([&] { scan(coco_json.substr(0, 150)); }, {"train.json:3", "cut off"});
  check_refused([&] { scan(as_utf16(coco_json)); }, {"train.json", "UTF-8"});
  check_refused([&] { scan("[]"); }, {"not COCO"});

  dataset.write("train/_annotations.coco.json", coco_json);
  CHECK(dataset.scan("train: train").at(0).labels[0].class_id == 1);
  CHECK(DatasetFile(dataset / "data.yaml").names() == std::vector<std::string>{"dog", "cat"});
}

TEST_CASE("what a scan leaves out is named, and what cannot be trained on is refused") {
  SmallDataset dataset;
  const std::string yaml = cat_and_dog + "train: images";
  dataset.add_image("images/good.png");
  check_refused([&] { dataset.scan(yaml); }, {"no usable boxes", "/labels"});
  for (const char* name : {"labels/good.txt", "labels/orphan.txt", "labels/gone/lost.txt"})
    dataset.write(name, two_lines);
  dataset.write("images/good.txt", "0 0.5 0.5 0.1 0.1");
  dataset.write("labels/README.txt", "Labelled in 2020");
  dataset.write("labels/classes.txt", "dog\ncat");
  dataset.write("images/broken.jpg", "not an image");
  dataset.add_image("images/garbled.png");
  dataset.write("labels/garbled.txt", std::string(9, '\0'));
  dataset.add_image("images/background.png");
  CHECK(dataset.scan(yaml).size() == 2);
  dataset.check_warnings(
      {"broken.jpg", "garbled.txt", "good.txt: differs", "lost.txt", "orphan.txt", "classes.txt:1"});

  dataset.write("list.txt", "images/good.png\nimages/good.png\nimages/gone.png");
  fs::remove(dataset / "images/good.txt");
  dataset.add_image("images/orphan.png");
  CHECK(dataset.scan("nc: 2\ntrain: list.txt").size() == 1);
  dataset.check_warnings({"more than once", "gone.png", "lost.txt"});

  check_refused([&] { dataset.scan("nc: 1\ntrain: images"); }, {"good.txt:2", "class 1"});
  CHECK(dataset.scan("nc: 1\ntrain: list.txt", true).at(0).labels.at(1).class_id == 0);
  check_refused([&] { dataset.scan("nc: 1\ntrain: gone"); }, {"data.yaml:2", "gone"});
  check_refused([&] { dataset.scan("nc: 3\nnames: [a, b]\ntrain: images"); }, {"data.yaml:2", "nc is 3"});
  check_refused([&] { dataset.scan("names: [caf\xE9]\ntrain: images"); }, {"data.yaml:1", "UTF-8"});
  check_refused([&] { dataset.scan("nc: 1"); }, {"'train' is missing"});
}

TEST_CASE("the scan's cache notices an edit that keeps the size and the time") {
  SmallDataset dataset;
  const std::string yaml = cat_and_dog + "train: images";
  const auto scan_later = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    return dataset.scan(yaml).at(0);
  };
  dataset.add_image("images/a.bmp", {16, 8});
  dataset.write("labels/a.txt", two_lines);
  CHECK(scan_later().width == 16);
  const fs::path cache = fs::directory_iterator(cache_folder() / "scans")->path();
  const auto time = last_write_time(dataset / "images/a.bmp");
  write_file(dataset / "images/a.bmp", encode_image("a.bmp", cv::Mat::zeros(16, 8, CV_8UC3)));
  last_write_time(dataset / "images/a.bmp", time);
  CHECK(scan_later().width == 8);

  std::string bytes = read_file(cache, 1000);
  bytes.at(32) ^= 1;
  write_file(cache, bytes);
  CHECK(scan_later().width == 8);
}

TEST_CASE("thousands of warnings are summarised without hiding a rare one") {
  std::vector<std::string> warnings;
  warnings.reserve(2001);
  for (int i = 0; i < 2000; ++i)
    warnings.push_back(fmt::format("a.txt:{0}: line skipped: \"x{0}\" is not a number", i));
  warnings.emplace_back("b.jpg: image skipped: the file is empty");
  CHECK(summarise_warnings(warnings, 2) ==
        std::vector<std::string>{warnings[0], warnings[1], "... and 1998 more like that", warnings.back()});
}

TEST_CASE("statistics count classes, match anchors and find leaks") {
  const Split training{{"a.jpg", 200, 100, two_labels, {}, 1},
                       {"b.jpg", 100, 100, {two_labels[1], two_labels[1]}, {}, 2}};
  const std::vector<ClassCount> counts = count_classes(training, 3);
  CHECK((counts[1].boxes == 3 && counts[1].images == 2 && counts[2].boxes == 0));
  const std::vector<BoxSize> sizes = box_sizes(training, 400);
  CHECK(sizes == std::vector<BoxSize>{{200, 50}, {100, 100}, {100, 200}, {100, 200}});
  const AnchorFit fit(sizes, {{100, 150, 60, 190}}, 2);
  CHECK((fit.recall == 0.75 && fit.anchors_per_box == 1.5));
  const std::vector<std::string> leaks =
      find_leaks(training, {{"c.jpg", 1, 1, {}, {}, 3}, {"d.jpg", 1, 1, {}, {}, 2}});
  REQUIRE(leaks.size() == 1);
  CHECK(leaks[0].starts_with("d.jpg: a copy of b.jpg"));
}

}  // namespace
}  // namespace yoke
