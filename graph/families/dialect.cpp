#include "graph/families/dialect.h"

#include "engine/error.h"

namespace yoke {

const Dialect& find_dialect(std::string_view name, const std::string& where) {
  std::string known;
  for (const Dialect* dialect : dialects) {
    if (dialect->name == name) return *dialect;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", dialect->name);
  }
  refuse("{}: unknown dialect {:?}; the known ones are {}", where, name.substr(0, 80), known);
}

}  // namespace yoke
