// Preloaded into yoke by faults.py, to send it a signal at an exact point of its writing. With
// YOKE_TEST_FAULT="SIGNAL COUNT ENDING", the points are just before and just after each rename to a path with
// that ending, and the signal comes at the one that COUNT names, from 1.
#include <dlfcn.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

void pass_point(const char* path) {
  static std::atomic<int> passed;
  int signal = 0;
  int count = 0;
  int used = 0;
  const char* fault = std::getenv("YOKE_TEST_FAULT");
  if (fault == nullptr || std::sscanf(fault, "%d %d %n", &signal, &count, &used) != 2) return;
  const size_t ending = std::strlen(fault + used);
  const size_t length = std::strlen(path);
  if (length < ending || std::strcmp(path + length - ending, fault + used) != 0) return;
  if (++passed == count) std::raise(signal);
}

}  // namespace

extern "C" int rename(const char* from, const char* to) noexcept {
  static const auto real = reinterpret_cast<int (*)(const char*, const char*)>(dlsym(RTLD_NEXT, "rename"));
  pass_point(to);
  const int result = real(from, to);
  pass_point(to);
  return result;
}
