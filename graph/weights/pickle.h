#pragma once
// Python's pickle format, read as data. A class or function is only a name, and calling one only records the
// call.

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

namespace yoke {

/// Objects may share parts and contain themselves, so whatever walks them must bound its work.
struct Pickled {
  enum class Kind : uint8_t {
    none,
    boolean,
    integer,
    real,
    text,  ///< or bytes
    list,  ///< or a tuple or set
    dict,
    global,      ///< `module` and `text` name it
    instance,    ///< what calling `maker` with `arguments` would give; it may have items too
    persistent,  ///< `arguments` is its id
  };
  Kind kind = Kind::none;
  int64_t integer = 0;
  double real = 0;
  /// Views into the pickle's bytes.
  std::string_view text = {}, module = {};
  /// Of a mapping, keys and values in turn.
  std::vector<Pickled*> items = {};
  const Pickled *maker = nullptr, *arguments = nullptr, *state = nullptr;

  bool is_none() const { return kind == Kind::none; }
  bool is_mapping() const { return kind == Kind::dict || kind == Kind::instance; }
  /// The name of an instance's class or function.
  std::string_view class_name() const;
  /// These give None for what is not there.
  const Pickled& operator[](std::string_view key) const;
  const Pickled& attribute(std::string_view name) const;
  const Pickled& argument(size_t index) const;
};

/// Owns the objects of the pickles that it reads. The bytes must outlive it.
class PickleReader {
 public:
  /// Reads one pickle of protocol 2 to 5 from the front of `bytes`.
  const Pickled& read(std::string_view& bytes);
  const std::deque<Pickled>& objects() const { return objects_; }

 private:
  std::deque<Pickled> objects_;
};

}  // namespace yoke
