// Settings as Ultralytics' users write them: `key=value`, with Python's literals as values.
//
//   const Keywords typed = parse_keywords({"detect", "train", "imgsz", "=", "[480,", "640]", "resume"});
//   typed.find("imgsz")->value.items();   // "480", "640"
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace yoke {

/// A value has no type of its own, since `name=None` means no name, but `name=007` is not a number.
struct KeywordValue {
  /// As it was written, without any quotes around it.
  std::string text = {};
  /// The items of a list or a tuple.
  std::optional<std::vector<std::string>> list = {};

  /// Reads a literal such as `0.5`, `'a b'`, `None` or `[0, 'traffic light']`.
  static KeywordValue parse(std::string_view literal);
  static KeywordValue of_list(std::vector<std::string> items);

  /// None, an empty text or an empty list.
  bool is_none() const;
  /// True or False in any letter case, and YAML's yes, no, on and off.
  std::optional<bool> truth() const;
  /// True and False count as 1 and 0, as in Python.
  std::optional<double> number() const;
  /// The items of a list, which needs no brackets: `0,1` has two.
  std::vector<std::string> items() const;
  /// Whether both mean the same, as `0.0`, `0` and `False` do.
  bool means(const KeywordValue& other) const;
};

struct Keyword {
  /// With underscores.
  std::string name;
  KeywordValue value;
  /// Such as "args.yaml:12". It is empty for a keyword that was typed.
  std::string place = {};
  /// Whether only the name was typed, which stands for True.
  bool is_bare = false;

  bool is_typed() const { return place.empty(); }
  /// For messages, such as "batch=0 (args.yaml:12)".
  std::string describe() const;
};

/// In the order in which they were given, with each name at most once.
struct Keywords {
  std::vector<Keyword> all;

  /// Replaces any earlier keyword of that name.
  void add(Keyword keyword);
  void remove(std::string_view name);
  const Keyword* find(std::string_view name) const;
  /// Empty if the keyword is absent or None.
  std::string text(std::string_view name) const;
  bool is_true(std::string_view name) const;
};

/// Whether the word is one of Ultralytics' tasks, such as "segment", or one of its modes, such as "train".
bool is_task_word(std::string_view word);
bool is_mode_word(std::string_view word);

/// Whether the words after the program's name are `[TASK] MODE key=value ...`, and not a command and its
/// flags.
bool is_keyword_form(const std::vector<std::string>& words);
/// A task or a mode becomes the keyword `task` or `mode`, and a flag with its values becomes a keyword too.
Keywords parse_keywords(const std::vector<std::string>& words);

}  // namespace yoke
