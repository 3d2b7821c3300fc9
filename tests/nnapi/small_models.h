#pragma once

// Models and short names for the tests of the API's rules.

#include <android/NeuralNetworksExtensions.h>
#include <android/NeuralNetworksOEM.h>
#include <gmock/gmock.h>

#include "nnapi/client.h"

/// Expects a result, named without its prefix, of a call, named likewise.
#define EXPECT_NN(result, call) EXPECT_EQ(ANeuralNetworks##call, ANEURALNETWORKS_##result)

namespace ranvier::test {

using Floats = std::vector<float>;

inline Operand floats(Dims dims, Lifetime lifetime, const Floats& values = {}) {
  return {ANEURALNETWORKS_TENSOR_FLOAT32, std::move(dims), lifetime, bytes_of(values)};
}

inline Operand model_operand(std::uint32_t index) {
  return {ANEURALNETWORKS_MODEL, {}, Lifetime::subgraph, bytes_of<std::uint32_t>({index})};
}

/// The sum of two inputs. The operands are a, b, the activation and the output.
Subgraph sum_graph(const Dims& inputs, const Dims& result);

/// The main graph and then what it refers to: `while (x < limit) x += step`, for the inputs x,
/// limit and step, of one float each.
std::vector<Subgraph> counting_loop();

/// A finished model, and a finished compilation of it.
class Compiled {
 public:
  /// The first graph is the main one. With no `device` the library chooses.
  explicit Compiled(std::vector<Subgraph> graphs, const char* device = "ranvier-cpu");
  explicit Compiled(const Subgraph& graph, const char* device = "ranvier-cpu")
      : Compiled(std::vector{graph}, device) {}

  [[nodiscard]] ANeuralNetworksModel* model() const { return model_.get(); }
  [[nodiscard]] ANeuralNetworksCompilation* get() const { return compilation_; }
  [[nodiscard]] Execution execution() const;
  /// An execution with these buffers, which must outlive it, as its inputs and its one output.
  [[nodiscard]] Execution bound(const std::vector<Floats>& inputs, Floats& result) const;

 private:
  std::vector<Subgraph> graphs_;
  BuiltModel model_;
  Compilation compilation_;
};

/// The result of the first call that fails when the model is built and finished.
int result_of_building(const Subgraph& graph, const std::vector<Subgraph>& referenced = {});

/// A pipe, whose reading end serves as a sync fence.
class Fence {
 public:
  Fence();
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  ~Fence();

  [[nodiscard]] Event event() const;
  void signal() const;
  /// Closes the writing end, so that it can never be signalled.
  void abandon();

 private:
  int ends_[2] = {-1, -1};
};

}  // namespace ranvier::test
