#include "api/python/without_gil.h"

#include <Python.h>
#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <thread>

namespace yoke::python {
namespace {

std::atomic<int> calls_at_work = 0;

/// Once the interpreter is shutting down, it ends a daemon thread that asks for the GIL by unwinding its
/// stack, which would abort the process. Such a thread waits here for the process to end instead.
void take_gil_back(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (abi::__forced_unwind&) {
    for (;;) pause();
  }
}

}  // namespace

void run_without_gil(const std::function<void()>& work) {
  ++calls_at_work;
  PyThreadState* const state = PyEval_SaveThread();
  std::exception_ptr thrown;
  try {
    work();
  } catch (const std::exception&) {
    thrown = std::current_exception();
  }
  --calls_at_work;
  take_gil_back(state);
  if (thrown) std::rethrow_exception(thrown);
}

void wait_for_calls_at_exit() {
  // A forked child has none of its parent's other threads.
  pthread_atfork(nullptr, nullptr, [] { calls_at_work = 0; });
  // Exiting destroys the library's static objects, which such a thread may be using.
  Py_AtExit([] {
    constexpr int most_milliseconds = 5000;
    for (int waited = 0; calls_at_work > 0 && waited < most_milliseconds; ++waited)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}

}  // namespace yoke::python
