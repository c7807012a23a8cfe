#pragma once

#include "api/yoke.h"
#include "engine/process_group.h"

namespace yoke::api {

/// Calls `work`, and turns whatever it throws into an Error, which has the original nested in it.
template <class Work>
auto with_public_errors(const Work& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    const ExitStatus status = ExitStatus::of(error);
    if (status.was_stopped) throw Error(Error::Kind::stopped, status.message);
    const bool is_bad_input = status.status == ExitStatus::bad_input;
    std::throw_with_nested(
        Error(is_bad_input ? Error::Kind::bad_input : Error::Kind::failure, status.message));
  }
}

}  // namespace yoke::api
