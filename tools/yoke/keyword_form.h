// Ultralytics' form of a command: `yoke [TASK] MODE key=value ...`.
#pragma once

#include <CLI/App.hpp>

namespace yoke {

/// Runs the command of `app` that the words stand for. A wrong value is reported under its keyword.
void run_keyword_form(CLI::App& app, const std::vector<std::string>& words);

}  // namespace yoke
