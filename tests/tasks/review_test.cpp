#include "tasks/detect/review.h"

#include <opencv2/core.hpp>

#include "data/distinct_names.h"
#include "engine/io/quoting.h"
#include "infer/class_names.h"
#include "infer/sources.h"
#include "report/csv_cell.h"
#include "report/figure.h"
#include "report/text.h"
#include "tasks/detect/coco_results.h"
#include "tasks/detect/task.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

TEST_CASE("a review counts each kind of mistake, and ranks images by them") {
  const Label left{0, 0.25F, 0.5F, 0.5F, 1};
  const Label right{1, 0.75F, 0.5F, 0.5F, 1};
  const Split examples{
      {"right", 100, 100, {left}}, {"false", 100, 100, {}}, {"mixed", 100, 100, {left, right}}};
  const auto on_left = [](int id) {
    return Instances{.classes = {id}, .boxes = {{0, 0, 50, 100}}, .scores = {0.9F}};
  };
  const EvalResult eval_result{{}, {on_left(0), on_left(1), on_left(1)}};
  const Review review(ResultFormat(), examples, eval_result);
  const decltype(review.confusion) expected{
      {{0, 0}, 1}, {{1, Review::background}, 1}, {{1, 0}, 1}, {{Review::background, 1}, 1}};
  CHECK(review.confusion == expected);
  CHECK(review.worst == std::vector{2, 1});
}

TEST_CASE("COCO's metrics ignore detections in crowds, and size objects by their areas") {
  const CocoBox object{0, 0, 100, 100};
  const CocoBox crowd{200, 0, 400, 400};
  std::vector<CocoImage> images{
      {{{object, 0, 900}, {crowd, 0, 160000, true}},
       {{{210, 10, 20, 20}, 0, 0.9}, {{300, 10, 20, 20}, 0, 0.8}, {object, 0, 0.7}}}};
  const auto all = [&] {
    Doubles values;
    for (const CocoValue& one : coco_metrics(images, 2, ThreadPool())) values.push_back(one.value);
    return values;
  };
  // The one detection that AR1 may use is in the crowd.
  CHECK(relative_error(all(), {1, 1, 1, 1, -1, -1, 0, 1, 1, 1, -1, -1}) < 1e-12);
  images[0].ground_truths.pop_back();
  CHECK(all()[0] == doctest::Approx(1.0 / 3));
}

TEST_CASE("COCO's own images get its category ids in a results file") {
  const Scratch scratch;
  const Split examples{{"val2017/000042.jpg", 100, 100, {}}, {"val2017/a\"b.jpg", 100, 100, {}}};
  CocoResults results(examples, {80});
  results.add(0, {.classes = {79}, .boxes = {{1, 2, 4, 8.5}}, .scores = {0.123456F}});
  results.add(1, {.classes = {11}, .boxes = {{0, 0, 1, 1}}, .scores = {0.5F}});
  OutputFolder folder(scratch / "out");
  results.save(folder, "best");
  CHECK(read_file(scratch / "out/best_predictions.json", 1000) == R"([
{"image_id": "a\"b", "category_id": 13, "bbox": [0, 0, 1, 1], "score": 0.5},
{"image_id": 42, "category_id": 90, "bbox": [1, 2, 3, 6.5], "score": 0.12346}
]
)");
}

TEST_CASE("a review sees one class of a box, and leaves out difficult objects") {
  const NmsSettings scoring;
  const Candidates candidates =
      find_candidates(std::vector{25.0F, 50.0F, 50.0F, 100.0F, 1.0F, 0.9F, 0.5F}, {2}, scoring);
  CHECK(candidates.suppress(scoring).size() == 2);
  Split examples{{"a", 100, 100, {{0, 0.25F, 0.5F, 0.5F, 1}, {1, 0.75F, 0.5F, 0.5F, 1}}}};
  const EvalResult eval_result{{}, {DetectionTask().postprocess(candidates, Protocol().review(scoring))}};
  CHECK(Review(ResultFormat(), examples, eval_result).confusion ==
        decltype(Review::confusion){{{0, 0}, 1}, {{Review::background, 1}, 1}});
  examples[0].is_difficult = {true, true};
  CHECK(Review(ResultFormat(), examples, eval_result).confusion.empty());
}

TEST_CASE("classes match by name, or by number where they were only renamed") {
  using Ids = std::vector<int>;
  CHECK(ClassMatch({"a", "A", "Cat"}, {"cat", "A", "a"}).ids == Ids{2, 1, 0});
  CHECK(ClassMatch({"crane", "x", "crane"}, {"crane", "crane"}).ids == Ids{0, -1, 1});
  CHECK(ClassMatch({"car", "motorbike"}, {"car", "motorcycle"}).ids == Ids{0, 1});
  CHECK(ClassMatch({"car", "bus"}, {"van", "car"}).ids == Ids{1, -1});
  CHECK(ClassMatch({"0", "1"}, {"1", "2"}).ids == Ids{0, 1});
  CHECK(ClassMatch({"0", "1", "2"}, {"0", "1"}).is_empty());
}

TEST_CASE("no part of a password is in a stream's name") {
  for (const auto& [address, shown] :
       std::vector<std::pair<std::string, std::string>>{{"me:pw@cam:554/live", "cam:554"},
                                                        {"me:p@w@cam/live", "cam"},
                                                        {"me:p/w@cam/live", "cam"},
                                                        {"cam/user=me&password=pw", "cam"},
                                                        {"cam?pw=a@b", "cam"},
                                                        {"cam;pw", "cam"},
                                                        {"[::1]:80/pw", "[::1]:80"},
                                                        {"me:12/w@cam", "..."},
                                                        {"me:p@w/x@cam", "..."},
                                                        {"cam:80/?pw=a@b", "..."}}) {
    CHECK(Source{"rtsp://" + address, Source::Kind::stream}.name() == "rtsp://" + shown);
  }
}

TEST_CASE("repeated names are numbered around those that are taken") {
  CHECK(made_distinct({"a", "a", "a-2", "b", "a"}) ==
        std::vector<std::string>{"a", "a-3", "a-2", "b", "a-4"});
}

TEST_CASE("users' text stays text") {
  CHECK(markup_text("<a b='\"'>&") == "&#60;a b=&#39;&#34;&#39;&#62;&#38;");
  CHECK(json_string("é\n\"\\") == R"("é\u000a\"\\")");
  CHECK(csv_cell("=1,\"2\"") == R"("'=1,""2""")");
  CHECK(shortened("猫と犬", 4) == "猫と…");
  CHECK(shortened("ab\xFF", 9) == "ab\xFF");
}

TEST_CASE("names are drawn in their own scripts") {
  for (const char* name : {"Käfer", "кошка", "猫", "고양이", "قطة", "बिल्ली", "แมว"}) {
    INFO(name);
    CHECK(can_draw(name));
    CHECK(cv::countNonZero(text_mask(name, 14)) > 20);
  }
  CHECK(!can_draw("\U0010FFFD"));
}

}  // namespace
}  // namespace yoke
