// The base of ranvier.Model: a compiled program, called with arrays.

#include <nanobind/stl/string.h>

#include <string>
#include <utility>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "ranvier/error.h"
#include "session_pool.h"
#include "unlocked.h"

namespace ranvier::python {
namespace {

using namespace nb::literals;

// Finds an input or output by a name that is already a Python string.
class NameTable {
 public:
  NameTable(std::span<const TensorInfo> tensors, const char* noun) : noun_(noun) {
    for (const TensorInfo& tensor : tensors) {
      const nb::str name = to_text(tensor.name);
      if (!positions_.contains(name)) positions_[name] = names_.size();
      names_.push_back(name);
      listed_ += (listed_.empty() ? "'" : ", '") + tensor.name + "'";
    }
  }

  [[nodiscard]] std::size_t find(nb::handle name) const {
    if (PyObject* const found = PyDict_GetItem(positions_.ptr(), name.ptr())) {
      return PyLong_AsSize_t(found);
    }
    throw Error(ErrorKind::bad_input, std::string("the model has no ") + noun_ + " named " +
                                          nb::repr(name).c_str() + "; " + listing());
  }

  [[nodiscard]] std::string listing() const {
    return std::string("its ") + noun_ + "s are " + (names_.empty() ? "none" : listed_);
  }

 private:
  const char* noun_;
  nb::dict positions_;
  std::vector<nb::str> names_;
  std::string listed_;
};

class Runner {
 public:
  explicit Runner(const Program& program)
      : pool_(program), inputs_(program.inputs(), "input"), outputs_(program.outputs(), "output") {}

  nb::object call(const nb::args& by_position, const nb::kwargs& by_name) {
    const SessionPool::Lease seat = pool_.take();
    gather(*seat, by_position, by_name);
    const std::span<const TensorView> outputs = seat->runner.run(seat->views);
    if (outputs.size() == 1) return array_copy(outputs[0]);
    return nb::tuple(copies_of(outputs));
  }

  // Any false `names` stands for all.
  nb::list fetch(nb::handle names, const nb::dict& feed, nb::handle check) {
    std::vector<std::size_t> wanted;
    if (!names.is_none()) {
      for (const nb::handle name : names) wanted.push_back(outputs_.find(name));
    }
    const SessionPool::Lease seat = pool_.take();
    gather(*seat, {}, feed);
    const auto outputs = seat->runner.run(seat->views, check.is_none() ? nb::handle() : check);
    if (wanted.empty()) return copies_of(outputs);
    nb::list arrays;
    for (const std::size_t index : wanted) arrays.append(array_copy(outputs[index]));
    return arrays;
  }

  nb::list variables() { return copies_of(pool_.take()->runner.session().variables()); }

  void set_variables(const nb::list& arrays) {
    const SessionPool::Lease seat = pool_.take();
    std::vector<TensorView> views;
    for (const nb::handle array : arrays) {
      const std::optional<TensorView> view = view_of(array);
      if (!view) throw Error(ErrorKind::bad_input, "a variable must be a dense array of numbers");
      views.push_back(*view);
    }
    seat->runner.session().set_variables(views);
  }

  void reset() { pool_.take()->runner.session().reset(); }

  [[nodiscard]] const Program& program() const { return pool_.program(); }

 private:
  static nb::list copies_of(std::span<const TensorView> tensors) {
    nb::list arrays;
    for (const TensorView& tensor : tensors) arrays.append(array_copy(tensor));
    return arrays;
  }

  // Fills the seat's views, and holds their arrays so that no other thread can free one.
  void gather(SessionPool::Seat& seat, const nb::tuple& by_position, const nb::dict& by_name) {
    const std::span<const TensorInfo> declared = program().inputs();
    if (by_position.size() > declared.size()) {
      throw Error(ErrorKind::bad_input, "the model was given " +
                                            std::to_string(by_position.size()) + " inputs, but " +
                                            inputs_.listing());
    }
    const auto refuse = [&](std::size_t index, const char* fault) {
      throw Error(ErrorKind::bad_input,
                  "input " + std::to_string(index) + " ('" + declared[index].name + "') " + fault);
    };
    seat.arrays.resize(declared.size());
    seat.views.resize(declared.size());
    for (std::size_t index = 0; index < by_position.size(); ++index) {
      seat.arrays[index] = by_position[index];
    }
    for (const auto [name, value] : by_name) {
      const std::size_t index = inputs_.find(name);
      if (seat.arrays[index].is_valid()) refuse(index, "is given twice");
      seat.arrays[index] = nb::borrow(value);
    }
    for (std::size_t index = 0; index < declared.size(); ++index) {
      nb::object& array = seat.arrays[index];
      if (!array.is_valid()) refuse(index, "is missing");
      std::optional<TensorView> view = view_of(array);
      if (!view) {
        array = call_python(convert_, array, to_string(declared[index].type), index,
                            to_text(declared[index].name));
        view = view_of(array);
      }
      if (view) {
        seat.views[index] = *view;
      } else {
        refuse(index, "has too many axes");
      }
    }
  }

  SessionPool pool_;
  NameTable inputs_;
  NameTable outputs_;
  nb::object convert_ = nb::module_::import_("ranvier._arrays").attr("as_input");
};

}  // namespace

void bind_runner(nb::module_& module) {
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Program&>(), "program"_a)
      .def("__call__", &Runner::call,
           "Runs the model on inputs given by position or by name.\n\n"
           "Returns a new array, or a tuple of them if the model has several outputs.")
      .def("reset", &Runner::reset, "Gives the model's variables their initial values.")
      .def("_fetch", &Runner::fetch, "names"_a.none(), "feed"_a, "check"_a.none())
      .def("_variables", &Runner::variables)
      .def("_set_variables", &Runner::set_variables, "arrays"_a)
      .def_prop_ro("_program", &Runner::program, nb::rv_policy::copy);
}

}  // namespace ranvier::python
