#include "data/read/darknet_data.h"

#include <map>

#include "data/read/folders.h"
#include "data/read/text_lines.h"

namespace yoke {

bool is_darknet_data(const fs::path& path) {
  const std::string extension = extension_of(path.native());
  if (extension == ".yaml" || extension == ".yml") return false;
  const std::string start = read_text_start(path, 4096);
  for (const std::string_view line : lines_of(start)) {
    const size_t equals = line.find('=');
    const std::string_view key = trimmed(line.substr(0, equals));
    if (equals != std::string_view::npos && (key == "classes" || key == "train")) return true;
  }
  return extension == ".data";
}

NamedText read_darknet_data(const fs::path& path) {
  // The other keys, such as backup and eval, say where Darknet writes its results.
  static const std::map<std::string, std::string> keys{{"classes", "nc"},  {"names", "names"},
                                                       {"train", "train"}, {"valid", "val"},
                                                       {"val", "val"},     {"test", "test"}};
  const std::string text = read_text(path, 1 << 20);
  std::string yaml;
  int number = 0;
  for (std::string_view line : lines_of(text)) {
    ++number;
    line = line.substr(0, std::min(line.find(" #"), line.find("\t#")));
    if (!line.empty() && line[0] != '#' && line[0] != ';') {
      const size_t equals = line.find('=');
      require(equals != std::string_view::npos, "{}:{}: expected 'key = value', not {:?}", path.string(),
              number, line.substr(0, 80));
      const auto key = keys.find(lower_case(trimmed(line.substr(0, equals))));
      std::string_view value = trimmed(line.substr(equals + 1));
      if (value.size() > 1 && value.starts_with('"') && value.ends_with('"'))
        value = value.substr(1, value.size() - 2);
      if (key != keys.end() && !value.empty()) {
        // In YAML's single quotes, only the quote itself is special.
        yaml += key->second + ": '";
        for (const char letter : value) yaml.append(letter == '\'' ? 2 : 1, letter);
        yaml += '\'';
      }
    }
    yaml += '\n';
  }
  require(!trimmed(yaml).empty(), "{}: a Darknet .data file needs the keys 'train', and 'names' or 'classes'",
          path.string());
  return {path.string(), yaml};
}

}  // namespace yoke
