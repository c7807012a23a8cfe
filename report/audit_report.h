// The files of `yoke audit`.
#pragma once

#include <span>

#include "data/dataset.h"
#include "infer/audit/suspect.h"
#include "tasks/result_format.h"

namespace yoke {

constexpr auto suspect_table_name = "suspects.csv", audit_page_name = "audit.html";

/// Such as "3 missing, 0 spurious, 1 wrong_class and 2 loose".
std::string counted_kinds(std::span<const Suspect> suspects);

struct AuditReport {
  const ResultFormat& format;
  const Split& examples;
  const std::vector<std::string>& names;
  /// The most likely first.
  std::span<const Suspect> suspects;

  /// What `page` holds, beside the image that it decodes, if it `saves_memory`.
  static size_t page_bytes(int most_shown);

  /// A CSV file, with a row for each suspect.
  std::string table() const;
  /// An HTML page with a crop of each of the first suspects. If it `saves_memory`, a large image is shrunk
  /// before it is cropped.
  std::string page(const std::string& subtitle, int most_shown, bool saves_memory) const;
  /// Such as "labelled car, but the model sees bus (0.91)".
  std::string describe(const Suspect& suspect) const;
};

}  // namespace yoke
