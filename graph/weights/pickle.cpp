#include "graph/weights/pickle.h"

#include <bit>
#include <cstring>
#include <map>
#include <utility>

#include "engine/error.h"

namespace yoke {
namespace {

/// The largest YOLO checkpoints take about a tenth of this. It bounds time and memory.
constexpr size_t max_operations = 3'000'000;
const Pickled nothing;

/// The stack machine that CPython's Lib/pickletools.py describes.
class Machine {
 public:
  Machine(std::string_view& bytes, std::deque<Pickled>& objects) : bytes_(bytes), objects_(objects) {}

  const Pickled& run() {
    for (size_t count = objects_.size(); count < max_operations; ++count) {
      const char code = take(1)[0];
      if (code == '.') return *pop();
      if (!push_value(code) && !build(code) && !keep_books(code)) {
        refuse("its pickle has the unknown opcode {:#04x}", static_cast<unsigned char>(code));
      }
    }
    refuse("its pickle has over {} operations", max_operations);
  }

 private:
  using enum Pickled::Kind;

  std::string_view take(uint64_t count) {
    require(count <= bytes_.size(), "it is cut off");
    return std::exchange(bytes_, bytes_.substr(count)).substr(0, count);
  }
  uint64_t number(size_t width) {
    uint64_t value = 0;
    std::memcpy(&value, take(width).data(), width);
    return value;
  }
  std::string_view line() {
    const std::string_view text = take(bytes_.find('\n'));
    take(1);
    return text;
  }
  Pickled* top() const {
    require(stack_.size() > (marks_.empty() ? 0 : marks_.back()), "its pickle is damaged");
    return stack_.back();
  }
  Pickled* pop() {
    Pickled* object = top();
    stack_.pop_back();
    return object;
  }
  std::vector<Pickled*> pop_several(size_t count) {
    std::vector<Pickled*> items(count);
    for (auto item = items.rbegin(); item != items.rend(); ++item) *item = pop();
    return items;
  }
  std::vector<Pickled*> pop_to_mark() {
    require(!marks_.empty(), "its pickle is damaged");
    std::vector<Pickled*> items = pop_several(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }
  bool push(Pickled object) {
    stack_.push_back(&objects_.emplace_back(std::move(object)));
    return true;
  }
  bool extend(const std::vector<Pickled*>& items) {
    top()->items.insert(top()->items.end(), items.begin(), items.end());
    return true;
  }
  bool push_long(size_t width) {
    if (width == 0 || width > 8) return push({.kind = text, .text = take(width)});
    const auto unused = static_cast<int>(64 - 8 * width);
    return push({integer, static_cast<int64_t>(number(width) << unused) >> unused});
  }

  // clang-format off
  bool push_value(char code) {
    switch (code) {
      case 'N': return push({});
      case '\x88': return push({boolean, 1});
      case '\x89': return push({boolean, 0});
      case 'K': return push({integer, static_cast<int64_t>(number(1))});
      case 'M': return push({integer, static_cast<int64_t>(number(2))});
      case 'J': return push_long(4);
      case '\x8a': return push_long(number(1));
      case '\x8b': return push_long(number(4));
      case 'G': return push({real, 0, std::bit_cast<double>(__builtin_bswap64(number(8)))});
      case 'U': case 'C': case '\x8c': return push({.kind = text, .text = take(number(1))});
      case 'T': case 'B': case 'X': return push({.kind = text, .text = take(number(4))});
      case '\x8d': case '\x8e': case '\x96': return push({.kind = text, .text = take(number(8))});
      case ']': case ')': case '\x8f': return push({list});
      case '}': return push({dict});
      default: return false;
    }
  }

  bool build(char code) {
    switch (code) {
      case 't': case 'l': case '\x91': return push({.kind = list, .items = pop_to_mark()});
      case '\x85': case '\x86': case '\x87': return push({.kind = list, .items = pop_several(code - '\x84')});
      case 'd': return push({.kind = dict, .items = pop_to_mark()});
      case 'a': return extend(pop_several(1));
      case 's': return extend(pop_several(2));
      case 'e': case 'u': case '\x90': return extend(pop_to_mark());
      case 'Q': return push({.kind = persistent, .arguments = pop()});
      case 'c': {
        const std::string_view module = line();
        return push({.kind = global, .text = line(), .module = module});
      }
      case '\x93': {
        const std::vector<Pickled*> names = pop_several(2);
        return push({.kind = global, .text = names[1]->text, .module = names[0]->text});
      }
      case 'R': case '\x81': case '\x92': {
        const std::vector<Pickled*> call = pop_several(code == '\x92' ? 3 : 2);
        return push({.kind = instance, .maker = call[0], .arguments = call[1]});
      }
      case 'b': {
        const Pickled* state = pop();
        top()->state = state;
        return true;
      }
      default: return false;
    }
  }

  bool keep_books(char code) {
    switch (code) {
      case '\x80': take(1); return true;
      case '\x95': take(8); return true;
      case '(': marks_.push_back(stack_.size()); return true;
      case '0': pop(); return true;
      case '1': pop_to_mark(); return true;
      case '2': stack_.push_back(top()); return true;
      case 'q': case 'r': memo_[number(code == 'q' ? 1 : 4)] = top(); return true;
      case '\x94': memo_.emplace(memo_.size(), top()); return true;
      case 'h': case 'j': {
        const auto found = memo_.find(number(code == 'h' ? 1 : 4));
        require(found != memo_.end(), "its pickle is damaged");
        stack_.push_back(found->second);
        return true;
      }
      default: return false;
    }
  }
  // clang-format on

  std::string_view& bytes_;
  std::deque<Pickled>& objects_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, Pickled*> memo_;
};

}  // namespace

const Pickled& Pickled::operator[](std::string_view key) const {
  // What is looked up by name lies in small mappings, and a walk must not be made to scan a huge one each
  // time.
  constexpr size_t most = 1024;
  for (size_t i = 0; is_mapping() && i + 1 < std::min(items.size(), most); i += 2) {
    if (items[i]->text == key) return *items[i + 1];
  }
  return nothing;
}

std::string_view Pickled::class_name() const {
  if (maker == nullptr) return "";
  // PyTorch's old format keeps a module's class as the persistent id ("module", class, file, source).
  return maker->kind == Kind::persistent ? maker->argument(1).text : maker->text;
}

const Pickled& Pickled::attribute(std::string_view name) const {
  return state != nullptr ? (*state)[name] : nothing;
}

const Pickled& Pickled::argument(size_t index) const {
  return arguments != nullptr && index < arguments->items.size() ? *arguments->items[index] : nothing;
}

const Pickled& PickleReader::read(std::string_view& bytes) {
  return Machine(bytes, objects_).run();
}

}  // namespace yoke
