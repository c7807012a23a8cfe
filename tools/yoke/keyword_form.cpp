#include "tools/yoke/keyword_form.h"

#include <algorithm>
#include <cstdio>

#include "api/flags/keyword_flags.h"

namespace yoke {
namespace {

constexpr const char* keyword_form_help = R"(Runs a command that was written for Ultralytics' yolo.
Usage: yoke [TASK] MODE key=value ...

  TASK  detect, segment, classify, pose or obb. The model decides it, so it may be left out
  MODE  train, val, predict, track or export

The keys, their defaults and the folders of results are Ultralytics'. cfg=FILE reads keys from a file, such as
args.yaml. Each flag of yoke train, val, detect, track and export works too, as in --json or threads=4.

Example: yoke detect train model=yolo11n.pt data=data.yaml epochs=50 imgsz=640
)";

}  // namespace

void run_keyword_form(CLI::App& app, const std::vector<std::string>& words) {
  if (std::ranges::any_of(words, [](const std::string& word) { return word == "--help" || word == "-h"; })) {
    std::fputs(keyword_form_help, stdout);
    return;
  }
  const KeywordCommand command = translate_keywords(
      parse_keywords(words), [&](const std::string& name) { return forms_of_command(app, name); });
  parse_keyword_command(app, command);
}

}  // namespace yoke
