#pragma once

#include <string>

#include "engine/error.h"
#include "engine/io/log.h"

namespace yoke {

/// A report that cannot be written must not end a run. So its failure is a warning at the time, and an error
/// only when the run is over.
class ReportFailures {
 public:
  /// A failure does not count at the end if the file `is_written_again` then.
  template <class Work>
  void attempt(const Work& work, bool is_written_again = false) {
    try {
      work();
    } catch (const std::exception& error) {
      say("Warning: the report is incomplete: {}", error.what());
      if (!is_written_again && first_.empty()) first_ = error.what();
    }
  }

  void throw_first() const { ensure(first_.empty(), "the report is incomplete: {}", first_); }

 private:
  std::string first_;
};

}  // namespace yoke
