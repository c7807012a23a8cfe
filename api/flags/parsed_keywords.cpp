#include "api/flags/parsed_keywords.h"

#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "api/flags/keyword_flags.h"
#include "api/flags/setting_flags.h"

namespace yoke {
namespace {

/// A program with only one of the commands.
struct OneCommand {
  CLI::App app;
  CLI::App* command;

  OneCommand(const std::string& name, const std::function<void(CLI::App&)>& add_flags) {
    app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    app.set_help_flag();
    command = app.add_subcommand(name);
    add_flags(*command);
    follow_upstream_paths(*command);
  }

  KeywordCommand parse(const Keywords& keywords, const NamedModel* named) {
    const auto forms = [&](const std::string& name) { return forms_of_command(app, name); };
    KeywordCommand translated = translate_keywords(keywords, forms, named);
    parse_keyword_command(app, translated);
    return translated;
  }
};

OneCommand train_command_for(TrainConfig& config) {
  return {"train", [&](CLI::App& command) { add_setting_flags(command, config, Command::train); }};
}

}  // namespace

DetectFlags detect_flags_of(const Keywords& keywords, const NamedModel& named) {
  DetectFlags flags;
  const bool tracks = keywords.text("mode") == "track";
  OneCommand(tracks ? "track" : "detect", [&](CLI::App& command) {
    tracks ? flags.add_with_tracking_to(command) : flags.add_to(command);
  }).parse(keywords, &named);
  flags.complete();
  return flags;
}

ValFlags val_flags_of(const Keywords& keywords, const NamedModel& named) {
  ValFlags flags;
  OneCommand val("val", [&](CLI::App& command) { flags.add_to(command); });
  val.parse(keywords, &named);
  flags.complete(*val.command);
  return flags;
}

ExportFlags export_flags_of(const Keywords& keywords, const NamedModel& named) {
  ExportFlags flags;
  OneCommand exporting("export", [&](CLI::App& command) { flags.add_to(command); });
  exporting.parse(keywords, &named);
  flags.complete(*exporting.command);
  return flags;
}

ParsedTraining training_of(const Keywords& keywords) {
  ParsedTraining training;
  training.words = words_of_command(train_command_for(training.config).parse(keywords, nullptr));
  return training;
}

TrainConfig train_config_of(const std::vector<std::string>& words) {
  require(!words.empty() && words[0] == "train", "the words of a training command start with train");
  TrainConfig config;
  try {
    train_command_for(config).app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    refuse("{}", error.what());
  }
  return config;
}

}  // namespace yoke
