#include "tools/yoke/flags.h"

#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <cstdio>

#include "api/flags/usage.h"
#include "engine/plugins.h"

namespace yoke {

void load_named_plugins(const std::vector<std::string>& words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    const std::string name = words[i].substr(0, equals);
    // As any flag, it may be abbreviated.
    const bool is_flag = name.size() > 3 && std::string_view("--plugin").starts_with(name);
    if (equals != std::string::npos && (is_flag || name == "plugin"))
      load_plugin(words[i].substr(equals + 1));
    if (equals == std::string::npos && is_flag && i + 1 < words.size()) load_plugin(words[i + 1]);
  }
}

void set_action(CLI::App& command, std::function<Json()> run) {
  begin_group(command, "Options");
  // Loading a plugin again does nothing, if `load_named_plugins` has found it already.
  command
      .add_option_function<std::string>("--plugin", load_plugin,
                                        "Load ops and modules from this library; may be repeated")
      ->trigger_on_parse();
  const CLI::Option* json =
      command.add_flag("--json")->description("Print the result as one JSON object on standard output");
  command.callback([json, run = std::move(run)] {
    const Json result = run();
    if (result.is_null()) return;
    if (*json) std::puts(result.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
    ensure(result.value("passed", true), "a check failed");
    require(!result.contains("cut_off") || result["cut_off"].empty(),
            "a video is cut off or damaged, so its results are incomplete");
  });
}

}  // namespace yoke
