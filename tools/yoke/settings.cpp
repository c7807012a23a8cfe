#include "train/config/settings.h"

#include <cstdio>

#include "tools/yoke/commands.h"
#include "train/config/reference.h"
#include "train/recipe/hyperparameters.h"

namespace yoke {

void add_settings(CLI::App& command) {
  command.footer("Example: yoke settings > settings.md");
  set_action(command, [&command] {
    if (command.count("--json") == 0) std::fputs(settings_reference().c_str(), stdout);
    Json settings = Json::array();
    for (const Setting& setting : settings_table()) {
      settings.push_back({{"name", setting.name},
                          {"aliases", setting.aliases},
                          {"value", setting.value.expected},
                          {"default", setting.describe_default()},
                          {"help", setting.help}});
    }
    return Json{{"settings", settings}, {"hyperparameters", all_hyperparameter_names()}};
  });
}

}  // namespace yoke
