#include "train/config/reference.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "graph/modules.h"
#include "train/config/settings.h"
#include "train/recipe/hyperparameters.h"

namespace yoke {
namespace {

constexpr const char* settings_introduction = R"(# Training settings

`yoke settings` prints this page from the table in `train/config/table.cpp`. To change the page, change the table and run
`yoke settings > docs/settings.md`.

On the command line, a setting is a flag, such as `--batch-size 32`. In a program it has the same name, as in
`set(config, "batch_size", "32")`, and `-` and `_` mean the same. A switch takes no value as a flag, and `true` or `false` in
a program.

`yoke train` takes every setting. The column *Also for* names the other commands on which a setting has an effect. The column
*On resume* says what happens if you give the setting again with `--resume`:

| On resume | Meaning |
|---|---|
| may change | The new value is used from then on. Without it, the run keeps its own |
| fixed | Only the value that the run already has is accepted |
| refused | The checkpoint holds the model, the weights and the hyperparameters, so the setting may not be given |
| not stored | The setting belongs to one command, and the checkpoint does not hold it |
)";

constexpr const char* hyperparameters_introduction = R"(
## Hyperparameters

These are the keys of the file that `--hyp` names. A program can also set one by name, as in `set(config, "lr0", "0.002")`,
which overrides the file. A key that is left out keeps its [family's default](#defaults-by-family). A resumed run keeps all of
them. The file may also name the `optimizer`, or give `auto` for the family's choice.

The column *Evolves within* is the range that `--evolve` searches. The keys of the loss belong to the model's head, so their
ranges can differ between families.
)";

using Cells = std::vector<std::string>;

std::string markdown_row(const Cells& cells) {
  return fmt::format("| {} |\n", fmt::join(cells, " | "));
}

std::string markdown_header(const Cells& headings) {
  return "\n" + markdown_row(headings) + fmt::format("|{}|\n", fmt::join(Cells(headings.size(), "---"), "|"));
}

std::string describe_resume_rule(const Setting& setting) {
  // In the order of OnResume.
  constexpr std::array words{"refused", "fixed", "may change", "not stored"};
  const Setting& own = setting.shorthand_for.empty() ? setting : *find_setting(setting.shorthand_for);
  return words.at(static_cast<size_t>(own.on_resume));
}

std::string describe_other_commands(const Setting& setting) {
  // In the order of Command.
  constexpr std::array names{"train", "plan", "bench", "check", "dump"};
  Cells commands;
  for (const Command command : setting.also_for)
    commands.push_back(fmt::format("`{}`", names.at(static_cast<size_t>(command))));
  return fmt::format("{}", fmt::join(commands, ", "));
}

std::string settings_tables() {
  std::string text;
  std::string group;
  for (const Setting& setting : settings_table()) {
    if (setting.group != group) {
      group = setting.group;
      text += "\n## " + group + "\n";
      text += markdown_header({"Flag", "Meaning", "Value", "Default", "On resume", "Also for"});
    }
    std::string flags = "`" + setting.flag() + "`";
    for (const std::string& alias : setting.aliases) flags += ", `--" + alias + "`";
    text += markdown_row(
        {flags, setting.help, setting.value.is_switch() ? "switch" : setting.value.expected,
         setting.family_default ? "[by family](#defaults-by-family)" : setting.describe_default(),
         describe_resume_rule(setting), describe_other_commands(setting)});
  }
  return text;
}

/// A key of any head, with every range that it evolves within.
struct KnownHyperparameter {
  HyperparameterRow row;
  std::set<std::pair<double, double>> evolution_ranges = {};
};

std::vector<KnownHyperparameter> known_hyperparameters() {
  std::vector<KnownHyperparameter> known;
  for (const Head* head : registered_heads()) {
    for (const HyperparameterRow& row : hyperparameter_rows(*head)) {
      auto found =
          std::ranges::find(known, row.name, [](const KnownHyperparameter& one) { return one.row.name; });
      if (found == known.end()) found = known.insert(found, KnownHyperparameter{row});
      if (row.evolution) found->evolution_ranges.emplace(row.evolution->lowest, row.evolution->highest);
    }
  }
  return known;
}

std::string hyperparameter_table() {
  std::string text = markdown_header({"Key", "Meaning", "Value", "Evolves within"});
  for (const auto& [row, evolution_ranges] : known_hyperparameters()) {
    const std::string names = "`" + row.name + (row.alias.empty() ? "`" : "`, `" + row.alias + "`");
    const std::string values =
        row.choices.empty() ? fmt::format("0 to {}{}", row.highest, row.auto_value ? ", or `auto`" : "")
                            : fmt::format("`{}`", fmt::join(row.choices, "`, `"));
    Cells ranges;
    for (const auto& [lowest, highest] : evolution_ranges)
      ranges.push_back(fmt::format("{} to {}", lowest, highest));
    text += markdown_row({names, row.help, values, fmt::format("{}", fmt::join(ranges, ", or "))});
  }
  return text;
}

std::string family_defaults_table() {
  // Each row's cells, in the order in which the rows first appear.
  std::vector<Cells> rows;
  const auto fill = [&](const std::string& name, size_t family, const std::string& value) {
    auto row = std::ranges::find(rows, "`" + name + "`", [](const Cells& cells) { return cells[0]; });
    if (row == rows.end()) row = rows.insert(row, Cells(1 + dialects.size()));
    row->at(0) = "`" + name + "`";
    row->at(1 + family) = value;
  };
  Cells headings{""};
  for (size_t family = 0; family < dialects.size(); ++family) {
    const Dialect& dialect = *dialects.at(family);
    headings.emplace_back(dialect.name);
    for (const Setting& setting : settings_table()) {
      if (setting.family_default) fill(setting.flag(), family, setting.family_default(dialect));
    }
    const Hyperparameters defaults(dialect, family_head(dialect));
    for (const HyperparameterRow& row : hyperparameter_rows(family_head(dialect)))
      fill(row.name, family, defaults.automatic.contains(row.name) ? "auto" : defaults.text_of(row));
  }
  std::string text = "\n## Defaults by family\n" + markdown_header(headings);
  for (const Cells& row : rows) text += markdown_row(row);
  return text;
}

}  // namespace

std::string settings_reference() {
  return settings_introduction + settings_tables() + hyperparameters_introduction + hyperparameter_table() +
         family_defaults_table();
}

}  // namespace yoke
