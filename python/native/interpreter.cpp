// The base of the TensorFlow Lite drop-in: the calls that an application makes for each run. What
// is rare, such as resizing and exposing an inner tensor, is in ranvier.compat.tflite.

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "ranvier/error.h"
#include "unlocked.h"

namespace ranvier::python {
namespace {

using namespace nb::literals;
using Numbers = std::vector<std::int64_t>;

[[noreturn]] void raise_python(PyObject* type, std::string_view message) {
  PyErr_SetObject(type, to_text(message).ptr());
  throw nb::python_error();
}

// An array that the interpreter made or was given as a tensor's memory.
struct Storage {
  explicit Storage(nb::object from) : array(std::move(from)) {
    const std::optional<TensorView> found = view_of(array);
    if (!found) raise_python(PyExc_ValueError, "a tensor must be a dense array of numbers");
    view = *found;
  }

  // The arrays that `tensor(i)()` gives, and their slices, refer to this one.
  [[nodiscard]] bool is_viewed() const { return Py_REFCNT(array.ptr()) > 1; }

  void assign(const TensorView& tensor) const {
    const std::span<const std::byte> bytes = tensor.bytes();
    // NOLINTNEXTLINE(*-const-cast): the array is the interpreter's own, and writable
    if (!bytes.empty()) std::memmove(const_cast<void*>(view.data), bytes.data(), bytes.size());
  }

  nb::object array;
  TensorView view;
};

// An inner tensor is found by doing the last run again, so that run's input outlives the next
// write.
class InputTensor {
 public:
  InputTensor(std::int64_t number, Storage storage)
      : number_(number), next_(std::move(storage)), spare_(array_copy(next_.view)) {}

  [[nodiscard]] std::int64_t number() const { return number_; }
  [[nodiscard]] const Storage& next() const { return next_; }
  [[nodiscard]] const Storage& last() const { return was_run_ ? next_ : spare_; }
  void note_run() { was_run_ = true; }

  const Storage& for_writing(bool keep_contents) {
    if (std::exchange(was_run_, false)) {
      std::swap(next_, spare_);
      if (keep_contents) next_.assign(spare_.view);
    }
    return next_;
  }

 private:
  std::int64_t number_;
  Storage next_;
  Storage spare_;
  bool was_run_ = false;
};

class SavedVariables {
 public:
  void save(std::span<const TensorView> variables) {
    views_.assign(variables.begin(), variables.end());
    copies_.resize(variables.size());
    for (std::size_t index = 0; index < variables.size(); ++index) {
      const std::span<const std::byte> bytes = variables[index].bytes();
      copies_[index].assign(bytes.begin(), bytes.end());
      views_[index].data = copies_[index].data();
    }
  }

  [[nodiscard]] std::span<const TensorView> views() const { return views_; }

 private:
  std::vector<std::vector<std::byte>> copies_;
  std::vector<TensorView> views_;
};

class Interpreter {
 public:
  // Shares the variables of this interpreter's last program, or else of `sibling`'s.
  void attach(const Program& program, const Numbers& output_numbers, Interpreter* sibling) {
    expect_idle();
    auto runner = std::make_unique<UnlockedSession>(program);
    if (const Interpreter* const source = runner_ ? this : sibling) {
      runner->session().share_variables_with(source->runner_->session());
    }
    if (has_run_) {
      outputs_ = run_again(*runner);
    }
    runner_ = std::move(runner);
    output_numbers_ = output_numbers;
  }

  void allocate(const Numbers& numbers, const nb::list& arrays) {
    expect_idle();
    std::vector<InputTensor> inputs;
    inputs.reserve(numbers.size());
    for (std::size_t index = 0; index < numbers.size(); ++index) {
      inputs.emplace_back(numbers[index], Storage(arrays[index]));
    }
    inputs_ = std::move(inputs);
    is_allocated_ = true;
  }

  void deallocate() {
    expect_no_views();
    is_allocated_ = has_run_ = false;
    held_.clear();
  }

  void set_tensor(std::int64_t number, nb::handle value) {
    expect_idle();
    InputTensor* const input = find_input(number);
    const std::optional<TensorView> view = view_of(value);
    if (input != nullptr && view && view->type == input->next().view.type &&
        view->shape == input->next().view.shape) {
      input->for_writing(false).assign(*view);
    } else {
      call_python(nb::find(this).attr("_set_awkward"), number, value);
    }
  }

  void invoke() {
    if (!is_allocated_) {
      raise_python(PyExc_RuntimeError,
                   "Invoke called on model that is not ready: call allocate_tensors() first");
    }
    expect_no_views();
    held_.clear();
    has_run_ = false;
    views_.clear();
    for (InputTensor& input : inputs_) {
      views_.push_back(input.next().view);
      input.note_run();
    }
    before_run_.save(runner_->session().variables());
    outputs_ = run(*runner_);
    has_run_ = true;
  }

  nb::object get_tensor(std::int64_t number, std::int64_t subgraph) {
    if (subgraph != 0) {
      const nb::object inner = call_python(nb::find(this).attr("_subgraph"), subgraph);
      return call_python(inner.attr("get_tensor"), number);
    }
    expect_idle();
    if (const InputTensor* const input = find_input(number)) return array_copy(input->next().view);
    if (const TensorView* const output = find_output(number); output && !held_.contains(number)) {
      return array_copy(*output);
    }
    return array_copy(hold(number).view);
  }

  nb::object view(std::int64_t number) {
    expect_idle();
    InputTensor* const input = find_input(number);
    const Storage& storage = input != nullptr ? input->for_writing(true) : hold(number);
    return array_over(storage.view, storage.array);
  }

  void reset() {
    expect_idle();
    if (runner_) runner_->session().reset();
  }

  void expect_no_views() const {
    expect_idle();
    if (std::ranges::any_of(inputs_, [](const auto& input) { return input.next().is_viewed(); }) ||
        std::ranges::any_of(held_, [](const auto& entry) { return entry.second.is_viewed(); })) {
      raise_python(PyExc_RuntimeError,
                   "There is at least 1 reference to internal data in the interpreter: keep the "
                   "function that tensor() returns, not its array or a slice of it");
    }
  }

  // The interpreters of one file's signatures share variables, so they must not run at once.
  void join(const Interpreter& other) { is_running_ = other.is_running_; }

  [[nodiscard]] bool is_allocated() const { return is_allocated_; }
  [[nodiscard]] bool has_run() const { return has_run_; }

 private:
  void expect_idle() const {
    if (*is_running_) raise_python(PyExc_RuntimeError, "another thread is using the interpreter");
  }

  std::span<const TensorView> run(UnlockedSession& runner) {
    const auto finish = [](bool* flag) { *flag = false; };
    *is_running_ = true;
    const std::unique_ptr<bool, decltype(finish)> running(is_running_.get(), finish);
    try {
      return runner.run(views_);
    } catch (const Error& error) {
      raise_python(PyExc_RuntimeError, error.what());
    }
  }

  // Repeats the last run on another program, and leaves the variables as they are.
  std::span<const TensorView> run_again(UnlockedSession& runner) {
    views_.clear();
    for (const InputTensor& input : inputs_) views_.push_back(input.last().view);
    Session& session = runner.session();
    SavedVariables present;
    present.save(session.variables());
    session.set_variables(before_run_.views());
    try {
      const std::span<const TensorView> outputs = run(runner);
      session.set_variables(present.views());
      return outputs;
    } catch (const nb::python_error&) {
      session.set_variables(present.views());
      throw;
    }
  }

  InputTensor* find_input(std::int64_t number) {
    const auto found = std::ranges::find(inputs_, number, &InputTensor::number);
    return is_allocated_ && found != inputs_.end() ? &*found : nullptr;
  }

  [[nodiscard]] const TensorView* find_output(std::int64_t number) const {
    const auto found = std::ranges::find(output_numbers_, number);
    if (!has_run_ || found == output_numbers_.end()) return nullptr;
    return &outputs_[static_cast<std::size_t>(found - output_numbers_.begin())];
  }

  // A tensor that is not an input, in memory of its own until the next run.
  const Storage& hold(std::int64_t number) {
    if (const auto found = held_.find(number); found != held_.end()) return found->second;
    const TensorView* const output = find_output(number);
    Storage storage(output != nullptr ? array_copy(*output)
                                      : call_python(nb::find(this).attr("_get_awkward"), number));
    return held_.emplace(number, std::move(storage)).first->second;
  }

  std::unique_ptr<UnlockedSession> runner_;
  std::vector<InputTensor> inputs_;
  std::vector<TensorView> views_;
  Numbers output_numbers_;
  std::span<const TensorView> outputs_;
  std::map<std::int64_t, Storage> held_;
  SavedVariables before_run_;
  bool is_allocated_ = false;
  bool has_run_ = false;
  std::shared_ptr<bool> is_running_ = std::make_shared<bool>(false);
};

}  // namespace

void bind_interpreter(nb::module_& module) {
  nb::class_<Interpreter>(module, "Interpreter")
      .def(nb::init<>())
      .def("set_tensor", &Interpreter::set_tensor, "tensor_index"_a, "value"_a.none(),
           "Copies `value` into an input.")
      .def("invoke", &Interpreter::invoke, "Runs the model, without the GIL.")
      .def("get_tensor", &Interpreter::get_tensor, "tensor_index"_a, "subgraph_index"_a = 0,
           "A copy of any tensor, as the last run left it.")
      .def("_attach", &Interpreter::attach, "program"_a, "output_numbers"_a, "sibling"_a.none())
      .def("_allocate", &Interpreter::allocate, "numbers"_a, "arrays"_a)
      .def("_deallocate", &Interpreter::deallocate)
      .def("_view", &Interpreter::view, "tensor_index"_a)
      .def("_reset", &Interpreter::reset)
      .def("_join", &Interpreter::join, "other"_a)
      .def("_expect_no_views", &Interpreter::expect_no_views)
      .def_prop_ro("_is_allocated", &Interpreter::is_allocated)
      .def_prop_ro("_has_run", &Interpreter::has_run);
}

}  // namespace ranvier::python
