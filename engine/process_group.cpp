#include "engine/process_group.h"

#include <algorithm>
#include <new>

#include "engine/error.h"

namespace yoke {

ExitStatus ExitStatus::of(const std::exception& error) {
  if (dynamic_cast<const InputError*>(&error) != nullptr) return {bad_input, error.what()};
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return {failure, "out of memory"};
  return {.message = error.what(), .was_stopped = dynamic_cast<const Stopped*>(&error) != nullptr};
}

void ExitStatus::raise() const {
  if (status == bad_input) throw InputError(message);
  if (was_stopped) throw Stopped(message);
  throw std::runtime_error(message);
}

int ProcessGroup::all_reduce_max(int value) {
  for (const std::string& theirs : all_gather(std::to_string(value)))
    value = std::max(value, std::stoi(theirs));
  return value;
}

void ProcessGroup::end(const ExitStatus& status) {
  end_all_ranks(status).raise();
}

}  // namespace yoke
