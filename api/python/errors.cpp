#include "api/python/conversions.h"
#include "api/yoke.h"
#include "engine/error.h"

namespace yoke::python {
namespace {

/// The classes are Python's, in yoke/_errors.py, since they also derive from the built-in ones.
void raise_as(const char* name, std::string_view message) {
  PyErr_SetObject(nb::module_::import_("yoke._errors").attr(name).ptr(), shown_str(message).ptr());
}

/// Python code that the library has called, such as a block, may be the cause. Its exception is raised as it
/// was.
bool raise_python_cause(const std::exception& error) {
  try {
    std::rethrow_if_nested(error);
  } catch (nb::python_error& cause) {
    cause.restore();
    return true;
  } catch (const std::exception& cause) {
    return raise_python_cause(cause);
  }
  return false;
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const api::Error& error) {
    if (raise_python_cause(error)) return;
    const bool is_bad_input = error.kind() == api::Error::Kind::bad_input;
    const bool is_stopped = error.kind() == api::Error::Kind::stopped;
    raise_as(is_bad_input ? "InputError" : is_stopped ? "Stopped" : "Error", error.what());
  } catch (const InputError& error) {
    raise_as("InputError", error.what());
  }
}

}  // namespace

void bind_errors(nb::module_& /*module*/) {
  nb::register_exception_translator(translate_error);
}

}  // namespace yoke::python
