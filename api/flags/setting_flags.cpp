#include "api/flags/setting_flags.h"

#include <algorithm>

#include "api/flags/usage.h"
#include "api/keywords/translation.h"
#include "train/recipe/hyperparameters.h"

namespace yoke {
namespace {

/// Adds the setting's flag, whose words go to `read`.
CLI::Option* add_flag_of(CLI::App& app, const Setting& setting, const TrainConfig& defaults,
                         const std::function<void(const Words&)>& read) {
  std::string names = setting.flag();
  for (const std::string& alias : setting.aliases) names += ",--" + alias;
  const SettingValue& value = setting.value;
  const auto on_parsed = [read, may_stand_alone = value.min_words == 0](const CLI::results_t& words) {
    // CLI11 gives one empty word for a flag that stands alone.
    read(may_stand_alone && words == Words{""} ? Words() : words);
    return true;
  };
  CLI::Option* option = app.add_option(names, on_parsed, setting.help)->group(setting.group);
  if (value.is_switch()) return option->expected(0);
  option->type_name(value.placeholder)->expected(value.min_words, value.max_words);
  // CLI11's own default would also become the value of a flag that stands alone.
  if (const std::string text = setting.describe_default(defaults); !text.empty())
    option->description(setting.help + ". Default: " + text);
  // A list acts as soon as it is parsed, so that a repeated flag replaces the earlier list whole.
  if (value.max_words > 1)
    option->allow_extra_args()->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)->trigger_on_parse();
  return option;
}

CLI::Option* add_flag_of(CLI::App& app, const Setting& setting, TrainConfig& config) {
  return add_flag_of(app, setting, config, [&](const Words& words) { set(config, setting, words); });
}

void add_hyperparameter_flags(CLI::App& app, TrainConfig& config) {
  for (const std::string& name : all_hyperparameter_names()) {
    const std::string flag = flag_of(name);
    if (find_setting(name) != nullptr || app.get_option_no_throw(flag) != nullptr) continue;
    const auto read = [name, &config](const std::string& text) { set(config, name, text); };
    app.add_option_function<std::string>(flag, read)->group(hyperparameter_heading);
  }
}

}  // namespace

void add_setting_flags(CLI::App& app, TrainConfig& config, Command command) {
  for (const Setting& setting : settings_table()) {
    if (setting.is_for(command)) add_flag_of(app, setting, config);
  }
  add_hyperparameter_flags(app, config);
  // Flags override the file wherever they stand, so it is applied when all of them are known.
  app.parse_complete_callback([&config] { apply_settings_file(config); });
}

void accept_other_settings(CLI::App& app, TrainConfig& config) {
  for (const Setting& setting : settings_table()) {
    if (app.get_option_no_throw(setting.flag()) == nullptr) add_flag_of(app, setting, config)->group("");
  }
}

CLI::Option* add_setting_flag(CLI::App& app, std::string_view name,
                              const std::function<void(const TrainConfig&)>& use,
                              const TrainConfig& defaults) {
  const Setting& setting = *find_setting(name);
  return add_flag_of(app, setting, defaults, [&setting, use](const Words& words) {
    TrainConfig config;
    set(config, setting, words);
    use(config);
  });
}

}  // namespace yoke
