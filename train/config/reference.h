#pragma once

#include <string>

namespace yoke {

/// The text of docs/settings.md: every setting and hyperparameter, with its defaults. Once a plugin is
/// loaded, it also lists the hyperparameters of that plugin's heads.
std::string settings_reference();

}  // namespace yoke
