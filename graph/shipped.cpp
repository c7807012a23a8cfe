#include "graph/shipped.h"

#include <algorithm>

namespace yoke {
namespace {

NamedText find_file(const std::string& path, bool hyperparameters) {
  std::error_code unreadable;
  if (fs::is_regular_file(path, unreadable)) return NamedText::read(path);
  std::string names;
  for (const ShippedFile& file : shipped_files()) {
    if (file.is_hyperparameters() != hyperparameters) continue;
    if (path == file.name || path == fmt::format("{}{}", file.name, file.extension))
      return shipped_file(file.name);
    names += fmt::format("{}{}", names.empty() ? "" : ", ", file.name);
  }
  refuse("there is no file {}; give a path, or one of the built-in {}", path, names);
}

}  // namespace

NamedText shipped_file(std::string_view name) {
  const auto files = shipped_files();
  const auto found = std::ranges::find(files, name, &ShippedFile::name);
  ensure(found != files.end(), "{} is not built in", name);
  return {fmt::format("{}{}", name, found->extension), std::string(found->text)};
}

NamedText find_model_file(const std::string& path) {
  return find_file(path, false);
}

NamedText find_hyperparameter_file(const std::string& path) {
  return find_file(path, true);
}

}  // namespace yoke
