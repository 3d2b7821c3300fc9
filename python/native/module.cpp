#include <exception>

#include "bindings.h"
#include "ranvier/ranvier.h"
#include "unlocked.h"

namespace ranvier::python {
namespace {

const char* exception_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::bad_model:
      return "ModelError";
    case ErrorKind::bad_input:
      return "InputError";
    case ErrorKind::bad_option:
      return "OptionError";
    case ErrorKind::unsupported:
      return "UnsupportedError";
    case ErrorKind::io:
      return "FileError";
    case ErrorKind::limit:
      return "LimitError";
  }
  return "Error";
}

void translate_error(const std::exception_ptr& thrown, void* errors) {
  park_if_exiting();  // From any other Python code, such as a finaliser or an iterator.
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type =
        nb::handle(static_cast<PyObject*>(errors)).attr(exception_name(error.kind()));
    PyErr_SetObject(type.ptr(), to_text(error.what()).ptr());
  }
}

}  // namespace

nb::str to_text(std::string_view text) {
  PyObject* const decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

}  // namespace ranvier::python

NB_MODULE(_native, module) {
  namespace python = ranvier::python;
  // Applications keep models in globals and in daemon threads, and that is no fault of theirs.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(
      python::translate_error, nanobind::module_::import_("ranvier._errors").release().ptr());
  module.attr("version") = python::to_text(ranvier::version());
  python::bind_graph(module);
  python::bind_runner(module);
  python::bind_interpreter(module);
  python::bind_inspection(module);
}
