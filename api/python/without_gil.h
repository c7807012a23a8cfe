// Lets other Python threads run during a call into the library.
//
//   const std::string scores = without_gil([&] { return model.val(arguments); });
#pragma once

#include <functional>
#include <optional>
#include <type_traits>

namespace yoke::python {

void run_without_gil(const std::function<void()>& work);
/// Has the process wait, before it exits, for daemon threads that are still inside the library.
void wait_for_calls_at_exit();

template <class Work>
auto without_gil(const Work& work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    run_without_gil(work);
  } else {
    std::optional<decltype(work())> result;
    run_without_gil([&] { result.emplace(work()); });
    return std::move(*result);
  }
}

}  // namespace yoke::python
