#pragma once

#include "train/ranks/seat.h"

namespace yoke {

/// Forks `count` ranks from `first` on, and returns in each with its seat. This process watches them, and
/// ends as `take_seat` describes. It must not have started a thread or touched a GPU.
std::optional<Seat> launch_ranks(const Seat& first, int count);

/// Throws what the command line turns into that message and exit status.
[[noreturn]] void throw_verdict(const Verdict& verdict);

}  // namespace yoke
