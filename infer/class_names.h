#pragma once

#include <string>
#include <vector>

namespace yoke {

/// Whether the names are "0", "1", ..., as weights and datasets without names are given.
bool are_numbers(const std::vector<std::string>& names);
/// For each class of `from`, that of the same name in `to`, or -1. Exact names go first, since "a" and "A"
/// may be two classes, and then those that differ in letter case. Repeated names pair off in order.
std::vector<int> match_names(const std::vector<std::string>& from, const std::vector<std::string>& to);

/// Which classes of one list of names are which of another.
struct ClassMatch {
  /// For each class of `from`, its number in `to`, or -1.
  std::vector<int> ids;

  /// Classes match by name, in any letter case. Lists of the same length match by number instead if no name
  /// has moved, since the classes that differ have then been renamed, or one list has only numbers.
  ClassMatch(const std::vector<std::string>& from, const std::vector<std::string>& to);
  /// For weights whose classes after the first `own_classes` were added. A list that has none of those
  /// matches as it did before they were added.
  static ClassMatch of_weights(const std::vector<std::string>& trained, int own_classes,
                               const std::vector<std::string>& to);

  bool is_empty() const;
  /// Empty, or a sentence about the first class that is matched by number under another name.
  std::string renaming;
};

/// The classes that --classes lists, in ascending order. A word is a class's number, or else its name in any
/// letter case, or else several of those with commas between them. Refuses any other word.
std::vector<int> class_numbers(const std::vector<std::string>& words, const std::vector<std::string>& names);

}  // namespace yoke
