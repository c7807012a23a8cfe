// A network that can be added to any graph, for any batch shape.
//
//   const Model model(ModelFile(shipped_file("yolov5n")));
//   Graph graph;
//   const Forward forward = model.build(graph, {1, 640, 640}, false);
//   graph.output("predictions", model.head().decode(forward).rows);
#pragma once

#include "graph/batch_shape.h"
#include "graph/head.h"
#include "graph/scope.h"

namespace yoke {

/// A model file that is known to build. It holds no weights.
class Model {
 public:
  /// Builds the model once, to find its faults, state and strides. `dtype` is that of the activations.
  explicit Model(ModelFile file, DType dtype = DType::f32);

  const ModelFile& file() const { return file_; }
  const Dialect& dialect() const { return *file_.dialect; }
  const Head& head() const { return *file_.head; }
  const PredictionLayout& prediction_layout() const { return prediction_layout_; }
  std::vector<LossTerm> loss_terms() const { return head().loss_terms_for(file_); }
  DType dtype() const { return dtype_; }
  const StateLayout& layout() const { return layout_; }
  const std::vector<int>& strides() const { return strides_; }
  /// Image sides must be multiples of this.
  int size_step() const { return size_step_; }
  int64_t parameters() const;
  /// Tells the user how ambiguous arguments were read.
  void say_notes() const;

  /// Adds the input "images", RGB bytes or stacks in NHWC, and the network on it.
  Forward build(Graph& graph, const BatchShape& shape, bool training, const BatchShare& share = {}) const;

 private:
  ModelFile file_;
  DType dtype_;
  StateLayout layout_{{}};
  PredictionLayout prediction_layout_;
  std::vector<int> strides_;
  int size_step_ = 1;
  std::vector<std::string> notes_;
};

/// Rounds a side up to what the model takes, and says so.
int usable_size(int size, const Model& model);
/// Refuses a model that takes more channels than an image can have.
void require_feedable(const Model& model);

}  // namespace yoke
