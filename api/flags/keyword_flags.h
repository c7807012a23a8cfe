// Gives a command the flags that Ultralytics' keywords stand for.
//
//   const auto forms = [&](const std::string& name) { return forms_of_command(app, name); };
//   parse_keyword_command(app, translate_keywords(keywords, forms));
#pragma once

#include <CLI/App.hpp>

#include "api/keywords/translation.h"

namespace yoke {

/// The flags of one of `app`'s commands; none if it has no such command.
FlagForms forms_of_command(CLI::App& app, const std::string& name);
/// As they would be typed after the program's name.
std::vector<std::string> words_of_command(const KeywordCommand& command);
/// Has `app` parse those words. A wrong value is reported under its keyword.
void parse_keyword_command(CLI::App& app, const KeywordCommand& command);

}  // namespace yoke
